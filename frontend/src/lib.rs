//! What the viewer's two programs share. The page is `main.rs`. The checks run in `worker/`, which is loaded only
//! when one is started.

pub mod io;
