# One splitter on each node that has a mirror port: kubectl label node NAME weir/mirror=true
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: weir
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: weir}
  template:
    metadata:
      labels: {app.kubernetes.io/name: weir}
    spec:
      nodeSelector: {weir/mirror: "true"}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      automountServiceAccountToken: false
      containers:
        - name: weir
          image: weir
          args: [run, --config, /etc/weir/weir.toml]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile: {type: RuntimeDefault}
            # Weir starts as root, opens its sockets as the user `weir`, and then gives all of these up.
            # BPF is for shunting in the kernel and for AF_XDP, and IPC_LOCK for the memory of AF_XDP sockets.
            capabilities:
              drop: [ALL]
              add: [NET_RAW, NET_ADMIN, BPF, IPC_LOCK, SETUID, SETGID, CHOWN]
          readinessProbe:
            httpGet: {host: 127.0.0.1, port: 9747, path: /healthz}
          # /healthz also fails while no sensor is up, which a restart would not mend.
          livenessProbe:
            httpGet: {host: 127.0.0.1, port: 9747, path: /metrics}
            initialDelaySeconds: 10
          resources:
            requests: {cpu: "1", memory: 512Mi}
            limits: {memory: 2Gi}
          volumeMounts:
            - {name: config, mountPath: /etc/weir, readOnly: true}
            - {name: run, mountPath: /run/weir}
      volumes:
        - {name: config, configMap: {name: weir-config}}
        - {name: run, emptyDir: {}}
