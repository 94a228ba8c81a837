//! The GPU, through wgpu. One shader follows any recipe: packed codes and their scales go up, and
//! only counts and sums come back.

mod pass;
mod upload;

use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock, mpsc};

use async_trait::async_trait;
use shardlens_shared::quant::Tile;
use wgpu::{BufferUsages, DeviceType};

use super::{Device, NewReduction, Operation, Reduced};
use crate::error::{Error, Result};
use crate::values::tiles::{Matrix, TileSize, TileStream};

/// The tables of a tile grow with its height and width.
const LONGEST_SIDE: u64 = 1 << 19;
/// Each thread holds one tile and its copy on the way up, so this bounds memory.
const TILE_BYTES: u64 = 4 << 20;

const USUAL_ADVICE: &str =
    "Run on a node that has one, or install a Vulkan driver (mesa-vulkan-drivers has a software one)";
const NVIDIA_ADVICE: &str = "An NVIDIA card is here, but not its Vulkan driver. Install the driver's graphics part \
    (nvidia-vulkan-icd on Debian, libnvidia-gl-<version> on Ubuntu) and libvulkan1; in a container, set \
    NVIDIA_DRIVER_CAPABILITIES=compute,graphics,utility";

fn failed(error: impl ToString) -> Error {
    Error::GpuLost(error.to_string().split_whitespace().collect::<Vec<_>>().join(" "))
}

pub struct Gpu {
    pub name: String,
    pub is_hardware: bool,
    device: wgpu::Device,
    queue: wgpu::Queue,
    pipeline: wgpu::ComputePipeline,
    /// The first error, after which the device is not trusted.
    failure: Arc<OnceLock<Error>>,
}

impl Gpu {
    /// The best adapter, opened once for the process and again after a failure.
    pub fn shared() -> Result<Arc<Self>> {
        static SHARED: Mutex<Option<Arc<Gpu>>> = Mutex::new(None);
        let mut shared = SHARED.lock().expect("no holder panics");
        match shared.as_ref().filter(|gpu| !gpu.has_failed()) {
            Some(gpu) => Ok(gpu.clone()),
            None => Ok(shared.insert(Arc::new(Self::open()?)).clone()),
        }
    }

    pub fn open() -> Result<Self> {
        let instance = wgpu::Instance::new(wgpu::InstanceDescriptor {
            flags: wgpu::InstanceFlags::empty(),
            ..wgpu::InstanceDescriptor::new_without_display_handle()
        });
        let ranking = [
            DeviceType::DiscreteGpu,
            DeviceType::IntegratedGpu,
            DeviceType::VirtualGpu,
            DeviceType::Other,
            DeviceType::Cpu,
        ];
        let adapters = futures::executor::block_on(instance.enumerate_adapters(wgpu::Backends::PRIMARY));
        let best = adapters
            .into_iter()
            .min_by_key(|adapter| ranking.iter().position(|kind| *kind == adapter.get_info().device_type));
        let has_nvidia = ["/dev/nvidiactl", "/proc/driver/nvidia"].iter().any(|path| Path::new(path).exists());
        let advice = if has_nvidia { NVIDIA_ADVICE } else { USUAL_ADVICE };
        let adapter = best.ok_or_else(|| Error::NoGpu(advice.to_owned()))?;
        let info = adapter.get_info();
        let is_hardware = info.device_type != DeviceType::Cpu;
        if has_nvidia && !is_hardware {
            tracing::warn!("{NVIDIA_ADVICE}");
        }
        let request = wgpu::DeviceDescriptor { required_limits: adapter.limits(), ..Default::default() };
        let (device, queue) = futures::executor::block_on(adapter.request_device(&request)).map_err(failed)?;
        let failure = Arc::<OnceLock<Error>>::default();
        let (on_error, on_loss) = (failure.clone(), failure.clone());
        device.on_uncaptured_error(Arc::new(move |error| _ = on_error.set(failed(error))));
        device.set_device_lost_callback(move |_, why| _ = on_loss.set(failed(format!("the device was lost {why}"))));
        let source = concat!(include_str!("float.wgsl"), include_str!("reduce.wgsl"));
        let module = device.create_shader_module(wgpu::ShaderModuleDescriptor {
            label: None,
            source: wgpu::ShaderSource::Wgsl(source.into()),
        });
        let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: None,
            module: &module,
            entry_point: None,
            compilation_options: Default::default(),
            cache: None,
        });
        let gpu = Self { name: info.name, is_hardware, device, queue, pipeline, failure };
        gpu.check().map(|()| gpu)
    }

    fn check(&self) -> Result<()> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    pub fn has_failed(&self) -> bool {
        self.check().is_err()
    }

    /// Known without opening an adapter, so that work for the CPU never waits for one.
    pub fn has_shader_for(operation: Operation) -> bool {
        operation != Operation::Compare
    }

    /// A buffer that holds `bytes`, and a spare word after them.
    fn filled(&self, bytes: &[u8]) -> wgpu::Buffer {
        let buffer = self.zeroed(bytes.len() / 4 + 2);
        let (words, rest) = bytes.as_chunks::<4>();
        self.queue.write_buffer(&buffer, 0, words.as_flattened());
        self.queue.write_buffer(&buffer, words.len() as u64 * 4, &[rest, &[0; 4]].concat()[..4]);
        buffer
    }

    fn zeroed(&self, words: usize) -> wgpu::Buffer {
        let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        self.device.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size: words.max(1) as u64 * 4,
            usage,
            mapped_at_creation: false,
        })
    }

    /// Runs the shader on `buffers`, which are in the order of its bindings.
    fn dispatch(&self, buffers: [&wgpu::Buffer; 5], workgroups: u32) {
        let entries = (0..)
            .zip(buffers)
            .map(|(binding, buffer)| wgpu::BindGroupEntry { binding, resource: buffer.as_entire_binding() });
        let layout = &self.pipeline.get_bind_group_layout(0);
        let bindings = self.device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout,
            entries: &entries.collect::<Vec<_>>(),
        });
        let mut encoder = self.device.create_command_encoder(&Default::default());
        let mut pass = encoder.begin_compute_pass(&Default::default());
        pass.set_pipeline(&self.pipeline);
        pass.set_bind_group(0, &bindings, &[]);
        pass.dispatch_workgroups(workgroups, 1, 1);
        drop(pass);
        self.queue.submit([encoder.finish()]);
    }

    /// Waits for all work, and reads `buffer` back.
    fn read(&self, buffer: &wgpu::Buffer) -> Result<Vec<u32>> {
        let usage = BufferUsages::MAP_READ | BufferUsages::COPY_DST;
        let copy = self.device.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size: buffer.size(),
            usage,
            mapped_at_creation: false,
        });
        let mut encoder = self.device.create_command_encoder(&Default::default());
        encoder.copy_buffer_to_buffer(buffer, 0, &copy, 0, None);
        self.queue.submit([encoder.finish()]);
        let (mapped, is_mapped) = mpsc::channel();
        copy.map_async(wgpu::MapMode::Read, .., move |result| _ = mapped.send(result));
        self.check()?;
        // wgpu panics if the device is lost during a wait.
        let waited = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            self.device.poll(wgpu::PollType::wait_indefinitely())
        }));
        let waited = waited.map_err(|_| failed("the device was lost")).and_then(|polled| polled.map_err(failed));
        if let Err(error) = waited.and_then(|_| is_mapped.recv().map_err(failed)?.map_err(failed)) {
            _ = self.failure.set(error);
        }
        self.check()?;
        Ok(bytemuck::pod_collect_to_vec(&copy.get_mapped_range(..).map_err(failed)?))
    }

    #[cfg(test)]
    pub fn destroy(&self) {
        self.device.destroy();
    }
}

#[async_trait(?Send)]
impl Device for Gpu {
    fn supports(&self, operation: Operation) -> bool {
        // The shader sums in `f32`, which is enough for a picture but not for exact statistics.
        Self::has_shader_for(operation) && operation != Operation::Measure { is_wide: true }
    }

    fn tile_size(&self, _: Operation, matrix: Matrix) -> TileSize {
        let limits = self.device.limits();
        // A value takes at most four words: itself, its scale, its zero point and its bias.
        let fits_buffers = limits.max_storage_buffer_binding_size.min(limits.max_buffer_size) / 16;
        let fits_memory = TILE_BYTES * 8 / u64::from(matrix.view.bits_per_value().max(4));
        TileSize::AtMost { elements: fits_buffers.min(fits_memory), longest_side: LONGEST_SIDE }
    }

    fn decode(&self, tile: &Tile) -> Result<Vec<f32>> {
        self.check()?;
        self.values_of(tile)
    }

    async fn reduce(&self, tiles: &mut TileStream<'_, '_>, new_reduction: NewReduction<'_>) -> Result<Reduced> {
        let mut reduction = new_reduction();
        let mut pass = self.pass(&mut reduction)?;
        while let Some(fetched) = tiles.next().await? {
            pass.add(&fetched.tile)?;
        }
        pass.finish()?;
        Ok(Reduced { reduction, device: self.name.clone() })
    }
}
