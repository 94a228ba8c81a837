//! What exists only on Linux: NVIDIA's driver and glibc's heap. Elsewhere these do nothing, and the rest of the crate
//! is plain Unix.

use std::ffi::{CStr, c_char, c_int, c_uint};
use std::path::Path;

pub fn has_nvidia_driver() -> bool {
    cfg!(target_os = "linux") && ["/dev/nvidiactl", "/proc/driver/nvidia"].iter().any(|path| Path::new(path).exists())
}

/// The PCI bus ids of the visible cards, in CUDA's order. `None` if there is no CUDA driver, or it does not start.
#[allow(unsafe_code)]
pub fn bus_ids_from_cuda() -> Option<Vec<String>> {
    const NO_DEVICE: c_int = 100;
    // SAFETY: These are the signatures that the CUDA driver documents. Each pointer is to a live local,
    // and the driver is told the length of the buffer. The library is never unloaded, as it starts threads.
    unsafe {
        let cuda = Box::leak(Box::new(libloading::Library::new("libcuda.so.1").ok()?));
        let start = cuda.get::<unsafe extern "C" fn(c_uint) -> c_int>(b"cuInit").ok()?;
        let device_at = cuda.get::<unsafe extern "C" fn(*mut c_int, c_int) -> c_int>(b"cuDeviceGet").ok()?;
        let bus_id_of =
            cuda.get::<unsafe extern "C" fn(*mut c_char, c_int, c_int) -> c_int>(b"cuDeviceGetPCIBusId").ok()?;
        let bus_id = |ordinal| {
            let (mut device, mut text) = (0, [0u8; 32]);
            let is_known = device_at(&mut device, ordinal) == 0 && bus_id_of(text.as_mut_ptr().cast(), 31, device) == 0;
            Some(CStr::from_bytes_until_nul(&text).ok().filter(|_| is_known)?.to_str().ok()?.to_owned())
        };
        match start(0) {
            0 => Some((0..).map_while(bus_id).collect()),
            NO_DEVICE => Some(Vec::new()),
            _ => None,
        }
    }
}

/// Gives freed memory back to the system. glibc keeps it, so the stages of a large check would add up.
#[allow(unsafe_code)]
pub fn release_freed_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        // SAFETY: This is glibc's signature, and any thread may call it with any number.
        unsafe extern "C" {
            safe fn malloc_trim(spare: usize) -> c_int;
        }
        malloc_trim(0);
    }
}
