# kubectl apply -k deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: weir
resources: [namespace.yaml, splitter.yaml, suricata.yaml]
images:
  # Build it from deploy/Dockerfile, and push it to a registry of yours.
  - {name: weir, newName: registry.example/weir, newTag: 0.1.0}
# The splitters and the sensors read the same rules and variables. A change to these files restarts the pods.
configMapGenerator:
  - name: weir-config
    files: [config/weir.toml, config/suricata.yaml, config/classification.config, config/local.rules]
