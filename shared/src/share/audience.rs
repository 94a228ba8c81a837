//! Who can open an address that points at a viewer.

use url::{Host, Url};

/// A sentence for the sender.
pub fn who_can_open(viewer: &Url) -> String {
    let is_loopback = match viewer.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        Some(Host::Domain(name)) => name == "localhost" || name.ends_with(".localhost"),
        None => true,
    };
    let place = &viewer[url::Position::BeforeHost..url::Position::AfterPort];
    if is_loopback {
        format!("It points at {place}, so it opens only on this machine, or through a tunnel to it.")
    } else {
        format!("Anyone who has it and can reach {place} can open it, with no token.")
    }
}
