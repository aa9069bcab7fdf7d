# The sensors. The headless Service's name resolves to the ready pods, which is how the splitters find them.
apiVersion: v1
kind: Service
metadata:
  name: suricata
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: suricata}
  ports:
    - {name: vxlan, protocol: UDP, port: 4789}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: suricata
spec:
  replicas: 3
  selector:
    matchLabels: {app.kubernetes.io/name: suricata}
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  template:
    metadata:
      labels: {app.kubernetes.io/name: suricata}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 120
      containers:
        - name: suricata
          image: docker.io/jasonish/suricata:8.0
          command: [suricata, -c, /etc/weir/suricata.yaml, -S, /etc/weir/local.rules, -l, /run/suricata, --af-packet]
          ports:
            - {name: vxlan, protocol: UDP, containerPort: 4789}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile: {type: RuntimeDefault}
            capabilities:
              drop: [ALL]
              add: [NET_RAW, IPC_LOCK]
          # The socket appears once the rules are loaded.
          readinessProbe:
            exec: {command: [test, -S, /run/suricata/command.socket]}
            periodSeconds: 2
          # A pod that is being deleted leaves DNS at once. It stays for the flows that it already has.
          lifecycle:
            preStop:
              exec: {command: [sleep, "100"]}
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 3Gi}
          volumeMounts:
            - {name: config, mountPath: /etc/weir, readOnly: true}
            - {name: run, mountPath: /run/suricata}
      volumes:
        - {name: config, configMap: {name: weir-config}}
        - {name: run, emptyDir: {}}
