%YAML 1.1
---
# Suricata as the benchmark runs it: Hyperscan, alerts as its only output, and the variables and limits that are
# Weir's defaults, so that both inspect the same bytes.
vars:
  address-groups:
    HOME_NET: "[192.168.0.0/16,10.0.0.0/8,172.16.0.0/12]"
    EXTERNAL_NET: "!$HOME_NET"
    DNS_SERVERS: $HOME_NET
    HTTP_SERVERS: $HOME_NET
    SIP_SERVERS: $HOME_NET
    SMTP_SERVERS: $HOME_NET
    SQL_SERVERS: $HOME_NET
    TELNET_SERVERS: $HOME_NET
    DC_SERVERS: $HOME_NET
    AIM_SERVERS: $EXTERNAL_NET
  port-groups:
    FILE_DATA_PORTS: "[$HTTP_PORTS,110,143]"
    FTP_PORTS: 21
    HTTP_PORTS: 80
    ORACLE_PORTS: 1521
    SHELLCODE_PORTS: "!80"
    SIP_PORTS: "[5060,5061,5600]"
    SSH_PORTS: 22
outputs:
  - eve-log: {enabled: yes, filename: eve.json, types: [alert: {metadata: no, tagged-packets: no}]}
stats: {enabled: no}
unix-command: {enabled: no}
logging: {outputs: [console: {enabled: yes}]}
threshold-file: /dev/null
mpm-algo: auto
spm-algo: auto
packet-alert-max: 255
pcap-file: {checksum-checks: no}
host-os-policy: {windows: [0.0.0.0/0]}
defrag: {memcap: 1gb, max-frags: 65535, prealloc: yes}
flow: {memcap: 4gb, hash-size: 262144}
stream:
  memcap: 4gb
  midstream: true
  checksum-validation: no
  reassembly: {memcap: 8gb, depth: 1mb, randomize-chunk-size: no}
app-layer:
  protocols:
    dns:
      tcp: {enabled: yes, detection-ports: {dp: 53}}
      udp: {enabled: yes, detection-ports: {dp: 53}}
    http:
      enabled: yes
      libhtp:
        default-config:
          personality: IDS
          randomize-inspection-sizes: no
          request-body-limit: 100kb
          request-body-minimal-inspect-size: 32kb
          request-body-inspect-window: 4kb
          response-body-limit: 100kb
          response-body-minimal-inspect-size: 40kb
          response-body-inspect-window: 16kb
    http2: {enabled: yes}
    imap: {enabled: detection-only}
    smb: {enabled: yes, detection-ports: {dp: "139, 445"}}
    smtp: {enabled: yes, mime: {decode-mime: yes, decode-base64: yes, decode-quoted-printable: yes}}
    tls: {enabled: yes, detection-ports: {dp: 443}}
