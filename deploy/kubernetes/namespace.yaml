apiVersion: v1
kind: Namespace
metadata:
  name: weir
  labels:
    # Capturing takes CAP_NET_RAW, and the splitter the node's network.
    pod-security.kubernetes.io/enforce: privileged
