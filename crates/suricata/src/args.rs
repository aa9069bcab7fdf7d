//! Suricata's command line.

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::{ArgAction, Parser};

/// Weir, with the command line and the suricata.yaml of Suricata 8
#[derive(Clone, Parser)]
#[command(name = "suricata", args_override_self = true, infer_long_args = true)]
pub(crate) struct Args {
    /// The configuration file
    #[arg(short, value_name = "FILE", default_value = "/etc/suricata/suricata.yaml")]
    pub(crate) config: PathBuf,
    /// A further configuration file
    #[arg(long = "include", value_name = "FILE")]
    pub(crate) includes: Vec<PathBuf>,
    /// Override a setting
    #[arg(long = "set", value_name = "KEY=VALUE")]
    pub(crate) assignments: Vec<String>,
    /// Read a capture, or a folder of them
    #[arg(short, value_name = "PATH")]
    pub(crate) read: Option<PathBuf>,
    /// Go on watching that folder for new captures
    #[arg(long)]
    pub(crate) pcap_file_continuous: bool,
    /// Delete each capture once it has been read
    #[arg(long)]
    pub(crate) pcap_file_delete: bool,
    /// Read the folders inside it too
    #[arg(long, conflicts_with = "pcap_file_continuous")]
    pub(crate) pcap_file_recursive: bool,
    /// Not needed: captures are always read in large pieces
    #[arg(long, value_name = "SIZE")]
    pcap_file_buffer_size: Option<String>,
    /// Capture from this interface
    #[arg(short, value_name = "INTERFACE")]
    pub(crate) interfaces: Vec<String>,
    /// Capture with AF_PACKET, from this interface or from those of the configuration
    #[arg(long, value_name = "INTERFACE", num_args = 0..=1, require_equals = true, action = ArgAction::Append)]
    pub(crate) af_packet: Option<Vec<String>>,
    /// The same with libpcap
    #[arg(long, value_name = "INTERFACE", num_args = 0..=1, require_equals = true, action = ArgAction::Append)]
    pub(crate) pcap: Option<Vec<String>>,
    /// The same with AF_XDP
    #[arg(long, value_name = "INTERFACE", num_args = 0..=1, require_equals = true, action = ArgAction::Append)]
    pub(crate) af_xdp: Option<Vec<String>>,
    /// Read the captures that the command socket is told of
    #[arg(long, value_name = "SOCKET", num_args = 0..=1, require_equals = true)]
    pub(crate) unix_socket: Option<Option<String>>,
    /// Load these rules besides those of the configuration
    #[arg(short = 's', value_name = "FILE", conflicts_with = "only_rules")]
    pub(crate) more_rules: Option<String>,
    /// Load only these rules
    #[arg(short = 'S', value_name = "FILE")]
    pub(crate) only_rules: Option<String>,
    /// Load no rules
    #[arg(long, conflicts_with_all = ["more_rules", "only_rules"])]
    pub(crate) disable_detection: bool,
    /// The folder for logs
    #[arg(short, value_name = "FOLDER")]
    pub(crate) log_dir: Option<PathBuf>,
    /// The folder for datasets
    #[arg(long, value_name = "FOLDER")]
    pub(crate) data_dir: Option<PathBuf>,
    /// Whether checksums are tested
    #[arg(short = 'k', value_parser = ["all", "none"])]
    pub(crate) checksums: Option<String>,
    /// A file with a BPF filter
    #[arg(short = 'F', value_name = "FILE", conflicts_with = "bpf")]
    pub(crate) bpf_file: Option<PathBuf>,
    /// Test the configuration and the rules
    #[arg(short = 'T')]
    pub(crate) test: bool,
    /// Run in the background
    #[arg(short = 'D')]
    pub(crate) daemon: bool,
    /// Write the process id here
    #[arg(long, value_name = "FILE")]
    pub(crate) pidfile: Option<PathBuf>,
    /// Become this user
    #[arg(long)]
    pub(crate) user: Option<String>,
    /// And take this group
    #[arg(long)]
    pub(crate) group: Option<String>,
    /// `single` has one worker; the others have one for each processor
    #[arg(long, value_parser = ["single", "workers", "autofp"])]
    pub(crate) runmode: Option<String>,
    /// Fail if a rule cannot be loaded
    #[arg(long)]
    pub(crate) init_errors_fatal: bool,
    /// Not needed: no result depends on chance
    #[arg(long)]
    no_random: bool,
    /// Print more
    #[arg(short, action = ArgAction::Count)]
    pub(crate) verbosity: u8,
    /// Print the version
    #[arg(short = 'V')]
    pub(crate) version: bool,
    /// Print the version, the features and the usual paths
    #[arg(long)]
    pub(crate) build_info: bool,
    /// Print the configuration
    #[arg(long)]
    pub(crate) dump_config: bool,
    /// Print the rule keywords, or what one of them does
    #[arg(long, value_name = "all|KEYWORD", num_args = 0..=1, require_equals = true)]
    pub(crate) list_keywords: Option<Option<String>>,
    /// Print the application protocols
    #[arg(long)]
    pub(crate) list_app_layer_protos: bool,
    #[arg(short = 'q', hide = true)]
    queues: Vec<String>,
    #[arg(long, hide = true)]
    simulate_ips: bool,
    #[arg(long, hide = true)]
    firewall: bool,
    #[arg(long, hide = true)]
    firewall_rules_exclusive: Option<String>,
    #[arg(long, hide = true)]
    dpdk: bool,
    /// A BPF filter
    pub(crate) bpf: Vec<String>,
}

/// Why a way to block traffic is refused.
pub(crate) const BLOCKS_NOTHING: &str = "Weir detects and does not block, so it will not appear to protect a link";

impl Args {
    /// Those of `suricata -c CONFIG`.
    pub(crate) fn with_config(config: &std::path::Path) -> Args {
        Args { config: config.into(), ..Args::parse_from(["suricata"]) }
    }

    pub(crate) fn refuse_unsupported(&self) -> Result<()> {
        let blocking = [
            (!self.queues.is_empty(), "-q"),
            (self.simulate_ips, "--simulate-ips"),
            (self.firewall || self.firewall_rules_exclusive.is_some(), "--firewall"),
        ];
        if let Some((_, flag)) = blocking.iter().find(|flag| flag.0) {
            bail!("{flag} is refused: {BLOCKS_NOTHING}");
        }
        if self.dpdk {
            bail!("--dpdk is refused: Weir has no DPDK capture; use --af-packet or --af-xdp");
        }
        Ok(())
    }
}
