%YAML 1.1
---
# Suricata as the tests run it: alerts as its only output, and quick to start.
vars:
  address-groups: {HOME_NET: "[10.0.0.0/8]", EXTERNAL_NET: "!$HOME_NET"}
  port-groups: {HTTP_PORTS: "80"}
stats: {enabled: no}
unix-command: {enabled: no}
logging: {default-log-level: info, outputs: [console: {enabled: yes}]}
outputs:
  - eve-log: {enabled: yes, filetype: regular, filename: eve.json, types: [alert: {metadata: no}]}
classification-file: /dev/null
reference-config-file: /dev/null
threshold-file: /dev/null
mpm-algo: ac
spm-algo: bm
packet-alert-max: 255
af-packet:
  - {interface: default, threads: 1, cluster-type: cluster_flow, use-mmap: yes, ring-size: 40000, checksum-checks: no}
pcap:
  - {interface: default, checksum-checks: no}
pcap-file: {checksum-checks: no}
flow: {memcap: 1gb}
stream:
  memcap: 1gb
  midstream: true
  checksum-validation: no
  reassembly: {memcap: 2gb, depth: 1mb, randomize-chunk-size: no}
app-layer:
  protocols:
    http: {enabled: yes, libhtp: {default-config: {response-body-limit: 100kb, randomize-inspection-sizes: no}}}
    dns:
      udp: {enabled: yes, detection-ports: {dp: 53}}
