//! The vocabulary that rules and protocol parsers share.

use Direction::{ToClient, ToServer};

/// Which way bytes travel in a flow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Direction {
    ToServer,
    ToClient,
}

impl Direction {
    pub const BOTH: [Direction; 2] = [ToServer, ToClient];

    #[inline]
    pub fn opposite(self) -> Direction {
        match self {
            ToServer => ToClient,
            ToClient => ToServer,
        }
    }
}

macro_rules! app_protos {
    ($($variant:ident: $name:literal,)*) => {
        /// An application protocol that the sensor recognises.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum AppProto { $($variant,)* }

        impl AppProto {
            pub const ALL: &[AppProto] = &[$(AppProto::$variant,)*];

            /// Its name in logs.
            pub fn name(self) -> &'static str {
                match self { $(AppProto::$variant => $name,)* }
            }
        }
    };
}

app_protos! {
    Http: "http",
    Http2: "http2",
    Tls: "tls",
    Quic: "quic",
    Dns: "dns",
    Ssh: "ssh",
    Smtp: "smtp",
    Imap: "imap",
    Ftp: "ftp",
    FtpData: "ftp-data",
    Smb: "smb",
    Dcerpc: "dcerpc",
    Sip: "sip",
    Snmp: "snmp",
    Kerberos: "krb5",
    Mqtt: "mqtt",
    Ike: "ike",
    Nfs: "nfs",
    Rdp: "rdp",
    Pgsql: "pgsql",
}

macro_rules! buffers {
    ($($(#[$doc:meta])* $variant:ident: $direction:expr,)*) => {
        /// Bytes that a rule can search. A buffer described as a number holds it in eight big-endian bytes.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum Buffer { $($(#[$doc])* $variant,)* }

        impl Buffer {
            pub const ALL: &[Buffer] = &[$(Buffer::$variant,)*];

            /// The direction in which it travels, if there is only one.
            pub fn direction(self) -> Option<Direction> {
                match self { $(Buffer::$variant => $direction,)* }
            }
        }
    };
}

buffers! {
    /// The packet's payload, or the reassembled TCP stream.
    Payload: None,
    /// The source address: 4 or 16 bytes.
    IpSource: None,
    /// The destination address: 4 or 16 bytes.
    IpDestination: None,
    Ipv4Header: None,
    Ipv6Header: None,
    TcpHeader: None,
    UdpHeader: None,
    Icmpv4Header: None,
    Icmpv6Header: None,
    /// The name of an oddity that a parser saw, as `app-layer-event` spells it. One value each.
    Event: None,
    /// A body: a decoded HTTP body, a mail attachment, a file sent by FTP or SMB.
    FileData: None,
    FileName: None,
    HttpMethod: Some(ToServer),
    HttpUri: Some(ToServer),
    HttpUriRaw: Some(ToServer),
    HttpRequestLine: Some(ToServer),
    HttpHost: Some(ToServer),
    HttpHostRaw: Some(ToServer),
    HttpUserAgent: Some(ToServer),
    HttpReferer: Some(ToServer),
    HttpAccept: Some(ToServer),
    HttpAcceptEncoding: Some(ToServer),
    HttpAcceptLanguage: Some(ToServer),
    /// One value for each header.
    HttpRequestHeader: Some(ToServer),
    /// A body.
    HttpRequestBody: Some(ToServer),
    HttpStatusCode: Some(ToClient),
    HttpStatusMessage: Some(ToClient),
    HttpResponseLine: Some(ToClient),
    HttpServer: Some(ToClient),
    HttpLocation: Some(ToClient),
    /// One value for each header.
    HttpResponseHeader: Some(ToClient),
    HttpProtocol: None,
    HttpStart: None,
    HttpHeader: None,
    HttpHeaderRaw: None,
    HttpHeaderNames: None,
    HttpCookie: None,
    HttpConnection: None,
    HttpContentType: None,
    HttpContentLength: None,
    /// A number.
    Http2FrameType: None,
    /// A number.
    Http2Priority: None,
    /// A number.
    Http2Window: None,
    /// A number.
    Http2ErrorCode: None,
    /// A 16-bit identifier and a 32-bit value, big-endian.
    Http2Setting: None,
    Http2HeaderName: None,
    TlsSni: Some(ToServer),
    /// A number, as on the wire: 0x0303 is TLS 1.2.
    TlsVersion: None,
    /// A name, as `ssl_state` spells it.
    TlsState: None,
    TlsRandom: None,
    TlsRandomTime: None,
    TlsRandomBytes: None,
    /// One value for each certificate of the chain.
    TlsCertificate: None,
    /// A number.
    TlsChainLength: None,
    TlsSubject: None,
    TlsIssuer: None,
    TlsSerial: None,
    TlsFingerprint: None,
    /// A number: seconds since the epoch.
    TlsNotBefore: None,
    /// A number: seconds since the epoch.
    TlsNotAfter: None,
    Ja3Hash: Some(ToServer),
    Ja3String: Some(ToServer),
    Ja3sHash: Some(ToClient),
    Ja3sString: Some(ToClient),
    Ja4Hash: Some(ToServer),
    QuicSni: Some(ToServer),
    QuicVersion: None,
    QuicUserAgent: Some(ToServer),
    QuicCyuHash: Some(ToServer),
    QuicCyuString: Some(ToServer),
    /// One value for each question.
    DnsQuery: Some(ToServer),
    /// A number.
    DnsOpcode: None,
    SshProtocol: None,
    SshSoftware: None,
    Hassh: Some(ToServer),
    HasshString: Some(ToServer),
    HasshServer: Some(ToClient),
    HasshServerString: Some(ToClient),
    /// `stor` or `retr`.
    FtpDataCommand: None,
    SmbShare: Some(ToServer),
    SmbNamedPipe: Some(ToServer),
    SmbUser: Some(ToServer),
    SmbDomain: Some(ToServer),
    /// The UUID's 16 bytes in text order, a big-endian 16-bit version, and a byte that is 1 in a first fragment.
    DceInterface: None,
    /// A number.
    DceOpnum: None,
    DceStubData: None,
    /// Present when the stub data is little-endian.
    DceLittleEndian: None,
    SipMethod: Some(ToServer),
    SipUri: Some(ToServer),
    SipRequestLine: Some(ToServer),
    SipStatusCode: Some(ToClient),
    SipStatusMessage: Some(ToClient),
    SipResponseLine: Some(ToClient),
    SipProtocol: None,
    SipHeader: None,
    SipBody: None,
    /// A number.
    SnmpVersion: None,
    SnmpCommunity: None,
    SnmpUser: None,
    /// A number.
    SnmpPduType: None,
    /// A number.
    KerberosMessageType: None,
    /// A number.
    KerberosErrorCode: Some(ToClient),
    KerberosClientName: None,
    KerberosServerName: None,
    /// A number.
    KerberosTicketEncryption: Some(ToClient),
    /// A number.
    MqttType: None,
    /// A number.
    MqttFlags: None,
    /// A number.
    MqttQos: None,
    /// A number.
    MqttVersion: None,
    /// A number.
    MqttReasonCode: None,
    /// A number.
    MqttConnectFlags: Some(ToServer),
    /// A number: 0 or 1.
    MqttSessionPresent: Some(ToClient),
    MqttClientId: Some(ToServer),
    MqttUser: Some(ToServer),
    MqttPassword: Some(ToServer),
    MqttWillTopic: Some(ToServer),
    MqttWillMessage: Some(ToServer),
    MqttPublishTopic: None,
    MqttPublishMessage: None,
    MqttSubscribeTopic: None,
    MqttUnsubscribeTopic: None,
    IkeInitiatorSpi: None,
    IkeResponderSpi: None,
    /// A number.
    IkeExchangeType: None,
    IkeVendor: None,
    IkeKeyExchange: None,
    /// A number.
    IkeKeyExchangeLength: None,
    IkeNonce: None,
    /// A number.
    IkeNonceLength: None,
    /// A number: an attribute's type in IKE version 1, times 2^32, plus its value.
    IkeChosenAttribute: Some(ToClient),
    /// A number.
    NfsVersion: None,
    /// A number.
    NfsProcedure: None,
}

impl Buffer {
    /// Whether it is part of a packet, and not of a transaction.
    pub fn is_raw(self) -> bool {
        self < Buffer::Event
    }

    /// Whether it is a body or a file, which comes in pieces.
    #[inline]
    pub fn is_body(self) -> bool {
        matches!(self, Buffer::HttpRequestBody | Buffer::FileData)
    }
}

/// A set of buffers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct BufferSet([u64; Buffer::ALL.len().div_ceil(64)]);

impl BufferSet {
    #[inline]
    pub fn insert(&mut self, buffer: Buffer) {
        self.0[buffer as usize / 64] |= 1 << (buffer as usize % 64);
    }

    #[inline]
    pub fn contains(&self, buffer: Buffer) -> bool {
        self.0[buffer as usize / 64] >> (buffer as usize % 64) & 1 != 0
    }

    /// Whether every buffer of `other` is in this set.
    #[inline]
    pub fn covers(&self, other: &BufferSet) -> bool {
        self.0.iter().zip(&other.0).all(|(ours, theirs)| theirs & !ours == 0)
    }
}

impl FromIterator<Buffer> for BufferSet {
    fn from_iter<I: IntoIterator<Item = Buffer>>(buffers: I) -> Self {
        let mut set = BufferSet::default();
        for buffer in buffers {
            set.insert(buffer);
        }
        set
    }
}
