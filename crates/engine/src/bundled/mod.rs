//! The bundled sensors of a run.

mod archive;
mod disk;
mod evidence;
mod files;
mod logs;
mod pool;
mod shared;

pub(crate) use self::files::FileFeed;
pub(crate) use self::pool::run_sensor;
pub(crate) use self::shared::Bundled;
