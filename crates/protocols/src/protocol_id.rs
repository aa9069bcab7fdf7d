//! Which protocol a flow or a transaction is of.

use weir_rules::AppProto;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ProtocolId {
    /// One that rules can name.
    App(AppProto),
    /// One that [`AppProto`], which cannot grow, does not have. It goes by its name in logs.
    Named(&'static str),
}

impl ProtocolId {
    #[inline]
    pub(crate) fn app(self) -> Option<AppProto> {
        match self {
            ProtocolId::App(app) => Some(app),
            ProtocolId::Named(_) => None,
        }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            ProtocolId::App(app) => app.name(),
            ProtocolId::Named(name) => name,
        }
    }
}
