%YAML 1.1
---
# Suricata behind Weir's VXLAN sink. Alerts go to the pod's log.
vars:
  address-groups:
    HOME_NET: "[192.168.0.0/16,10.0.0.0/8,172.16.0.0/12]"
    EXTERNAL_NET: "!$HOME_NET"
  port-groups:
    HTTP_PORTS: "80"
# Every file comes from the ConfigMap. The pod skips the image's entry point and drops CAP_DAC_OVERRIDE, so it cannot
# count on reading /etc/suricata.
classification-file: /etc/weir/classification.config
reference-config-file: /dev/null
threshold-file: /dev/null
af-packet:
  - interface: eth0
    threads: 1
    cluster-id: 99
    cluster-type: cluster_flow
    use-mmap: yes
    ring-size: 32768 # room for whole bursts
    disable-promisc: yes
    checksum-checks: no
capture: {disable-offloading: false}
decoder:
  vxlan: {enabled: true, ports: 4789}
stream:
  midstream: true # pick up the flows of a sensor that has gone
  checksum-validation: no
outputs:
  - eve-log: {enabled: yes, filetype: regular, filename: /dev/stdout, types: [alert]}
stats: {enabled: no}
logging: {outputs: [console: {enabled: yes, type: json}]}
unix-command: {enabled: yes, filename: /run/suricata/command.socket}
