%YAML 1.1
---
# Suricata as Weir runs it when it is given no config: the bundled sensor's variables and limits, and
# enough memory that no flow is cut short. `weir verify` adds the other EVE types to the list.
vars:
  address-groups:
    HOME_NET: "[192.168.0.0/16,10.0.0.0/8,172.16.0.0/12]"
    EXTERNAL_NET: "!$HOME_NET"
    AIM_SERVERS: "$EXTERNAL_NET"
    DC_SERVERS: "$HOME_NET"
    DNP3_CLIENT: "$HOME_NET"
    DNP3_SERVER: "$HOME_NET"
    DNS_SERVERS: "$HOME_NET"
    ENIP_CLIENT: "$HOME_NET"
    ENIP_SERVER: "$HOME_NET"
    FTP_SERVERS: "$HOME_NET"
    HTTP_SERVERS: "$HOME_NET"
    MODBUS_CLIENT: "$HOME_NET"
    MODBUS_SERVER: "$HOME_NET"
    SIP_SERVERS: "$HOME_NET"
    SMTP_SERVERS: "$HOME_NET"
    SQL_SERVERS: "$HOME_NET"
    SSH_SERVERS: "$HOME_NET"
    TELNET_SERVERS: "$HOME_NET"
  port-groups:
    DNP3_PORTS: "20000"
    FILE_DATA_PORTS: "[$HTTP_PORTS,110,143]"
    FTP_PORTS: "21"
    GENEVE_PORTS: "6081"
    HTTP_PORTS: "80"
    MODBUS_PORTS: "502"
    ORACLE_PORTS: "1521"
    SHELLCODE_PORTS: "!80"
    SIP_PORTS: "[5060,5061,5600]"
    SSH_PORTS: "22"
    TEREDO_PORTS: "3544"
    VXLAN_PORTS: "4789"
stats: {enabled: no}
logging: {default-log-level: error, outputs: [console: {enabled: yes}]}
outputs:
  - eve-log: {enabled: yes, filetype: regular, filename: eve.json, types: [alert: {metadata: no, tagged-packets: no}]}
classification-file: /dev/null
reference-config-file: /dev/null
threshold-file: /dev/null
packet-alert-max: 255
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
          request-body-limit: 100kb
          response-body-limit: 100kb
          request-body-minimal-inspect-size: 32kb
          request-body-inspect-window: 4kb
          response-body-minimal-inspect-size: 40kb
          response-body-inspect-window: 16kb
          response-body-decompress-layer-limit: 2
          randomize-inspection-sizes: no
    http2: {enabled: yes}
    imap: {enabled: detection-only}
    smb: {enabled: yes, detection-ports: {dp: "139, 445"}}
    smtp: {enabled: yes, mime: {decode-mime: yes, decode-base64: yes, decode-quoted-printable: yes, extract-urls: yes}}
    tls: {enabled: yes, detection-ports: {dp: 443}}
