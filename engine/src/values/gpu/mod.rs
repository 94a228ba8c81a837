//! The GPU, through wgpu. One shader follows any recipe: codes and scales go up as they are stored, and only
//! counts and sums come back.
//!
//! Each thread has its own `buffers`, with several tiles in flight. A `pass` turns each tile into an
//! `upload`, and reads the results of many back at once.

mod adapter;
mod buffers;
mod codes;
mod pass;
mod shader;
mod upload;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, Once, OnceLock};
use std::time::{Duration, Instant};

use serde::Serialize;
use shardlens_shared::quant::{Fetcher, Window};
use shardlens_shared::tensor::TensorView;
use shardlens_shared::values::{Measurement, Reduction};

use self::buffers::{Buffers, Content};
use self::pass::Pass;
use self::shader::Shader;
use self::upload::Upload;
use crate::error::{Error, Result};

/// The tables of a tile grow with its height and width.
const LONGEST_SIDE: u64 = 1 << 19;
/// Each thread holds one tile and a few copies on their way up, so this bounds memory.
const TILE_BYTES: u64 = 4 << 20;

/// A tile takes a millisecond, and a second in software. After this long, the GPU is taken to hang.
const TIMEOUT: Duration = Duration::from_secs(60);

fn failed(error: impl ToString) -> Error {
    Error::GpuLost(error.to_string().split_whitespace().collect::<Vec<_>>().join(" "))
}

/// The adapter that work would go to.
#[derive(Clone, Debug, Serialize)]
pub struct GpuInfo {
    /// As reports name it.
    pub name: String,
    /// A software adapter is slower than the CPU is by itself.
    pub is_hardware: bool,
    /// How fast the threads get data to it from their own memory, which no decoding can outrun.
    pub upload_bytes_per_second: f64,
}

pub struct Gpu {
    pub name: String,
    pub is_hardware: bool,
    device: wgpu::Device,
    queue: wgpu::Queue,
    shader: Shader,
    /// Those that no thread is using. Their counters and results are zero.
    spare_buffers: Mutex<Vec<Buffers>>,
    /// The first error, after which the device is not trusted.
    failure: Arc<OnceLock<Error>>,
    /// Tells the user that the CPU takes over.
    pub warning: Once,
}

impl Gpu {
    /// The best adapter, opened once for the process and again after a failure.
    pub fn shared() -> Result<Arc<Self>> {
        static SHARED: Mutex<Option<Arc<Gpu>>> = Mutex::new(None);
        let mut shared = SHARED.lock().expect("no holder panics");
        match shared.as_ref().filter(|gpu| gpu.check().is_ok()) {
            Some(gpu) => Ok(gpu.clone()),
            None => Ok(shared.insert(Arc::new(Self::open()?)).clone()),
        }
    }

    pub fn open() -> Result<Self> {
        let adapter = adapter::best()?;
        let request = wgpu::DeviceDescriptor { required_limits: adapter.limits(), ..Default::default() };
        let (device, queue) = futures::executor::block_on(adapter.request_device(&request)).map_err(failed)?;
        let failure = Arc::<OnceLock<Error>>::default();
        let (on_error, on_loss) = (failure.clone(), failure.clone());
        device.on_uncaptured_error(Arc::new(move |error| _ = on_error.set(failed(error))));
        device.set_device_lost_callback(move |_, why| _ = on_loss.set(failed(format!("the device was lost {why}"))));
        let (info, shader) = (adapter.get_info(), Shader::new(&device));
        let is_hardware = info.device_type != wgpu::DeviceType::Cpu;
        let (spare_buffers, warning) = (Mutex::default(), Once::new());
        let gpu = Self { name: info.name, is_hardware, device, queue, shader, spare_buffers, failure, warning };
        gpu.check().map(|()| gpu)
    }

    fn check(&self) -> Result<()> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    /// Gives the first failure, which may be an earlier one.
    fn fail(&self, error: Error) -> Error {
        self.failure.get_or_init(|| error).clone()
    }

    /// For the calls in which wgpu panics if the device is lost.
    fn unless_lost<T>(&self, call: impl FnOnce() -> T) -> Result<T> {
        self.check()?;
        let result = catch_unwind(AssertUnwindSafe(call)).map_err(|_| self.fail(failed("the device was lost")))?;
        self.check().map(|()| result)
    }

    fn submit(&self, encoder: wgpu::CommandEncoder) -> Result<wgpu::SubmissionIndex> {
        self.unless_lost(|| self.queue.submit([encoder.finish()]))?
            .ok_or_else(|| self.fail(failed("it refused its work")))
    }

    fn wait_for(&self, submission: wgpu::SubmissionIndex) -> Result<()> {
        let wait = wgpu::PollType::Wait { submission_index: Some(submission), timeout: Some(TIMEOUT) };
        match self.unless_lost(|| self.device.poll(wait))? {
            Ok(_) => Ok(()),
            Err(wgpu::PollError::Timeout) => Err(self.fail(failed(format!("it gave no answer in {TIMEOUT:?}")))),
            Err(error) => Err(self.fail(failed(error))),
        }
    }

    /// Buffers whose work has failed or was cancelled are dropped, since they may still hold some of it.
    async fn with_buffers<T>(&self, work: impl AsyncFnOnce(&mut Buffers) -> Result<T>) -> Result<T> {
        self.check()?;
        let spare = self.spare_buffers.lock().expect("no holder panics").pop();
        let mut buffers = spare.unwrap_or_else(|| Buffers::new(self));
        let result = work(&mut buffers).await?;
        self.spare_buffers.lock().expect("no holder panics").push(buffers);
        Ok(result)
    }

    /// Cuts `window` into tiles that suit it.
    pub fn tiles(&self, view: &TensorView, window: &Window) -> impl Iterator<Item = Window> + Send + use<> {
        let limits = self.device.limits();
        // A value takes at most four words: itself, its scale, its zero point and its bias.
        let fits_buffers = limits.max_storage_buffer_binding_size.min(limits.max_buffer_size) / 16;
        let fits_memory = TILE_BYTES * 8 / u64::from(view.bits_per_value().max(4));
        view.tiles_of(window, fits_buffers.min(fits_memory)).flat_map(|tile| tile.cut(LONGEST_SIDE, LONGEST_SIDE))
    }

    /// Adds some of its `tiles` of `view` to `reduction`. A scan's `observer` is told all else that they show.
    pub async fn reduce(
        &self,
        fetcher: &mut Fetcher<'_>,
        view: &TensorView,
        tiles: impl Iterator<Item = Window>,
        reduction: &mut Reduction,
        observer: Option<&mut Measurement>,
    ) -> Result<()> {
        self.with_buffers(async |buffers| Pass::new(self, buffers, view, reduction, observer).run(fetcher, tiles).await)
            .await
    }

    /// The values of a `window` that fits in memory, row by row.
    pub async fn read(&self, fetcher: &mut Fetcher<'_>, view: &TensorView, window: &Window) -> Result<Vec<f32>> {
        let mut values = vec![0.0; window.elements() as usize];
        for tile in self.tiles(view, window) {
            let decoded =
                self.with_buffers(async |buffers| pass::decode(self, buffers, fetcher, view, &tile).await).await?;
            let decoded = match decoded {
                Some(decoded) => decoded,
                None => view.read(fetcher, &tile).await?,
            };
            window.paste(&mut values, &tile, &decoded);
        }
        Ok(values)
    }

    /// Measures for about a second how fast as many `threads` feed it.
    pub fn describe(&self, threads: usize) -> Result<GpuInfo> {
        let rates: Result<Vec<f64>> = std::thread::scope(|scope| {
            let feeders: Vec<_> = (0..threads).map(|_| scope.spawn(|| self.upload_rate())).collect();
            feeders.into_iter().map(|feeder| feeder.join().map_err(|_| failed("the device was lost"))?).collect()
        });
        let upload_bytes_per_second = rates?.iter().sum();
        Ok(GpuInfo { name: self.name.clone(), is_hardware: self.is_hardware, upload_bytes_per_second })
    }

    /// Sends bytes from this process's memory as a scan does. A copy between two buffers would not do, since a buffer
    /// that we can write may itself lie on the card.
    fn upload_rate(&self) -> Result<f64> {
        let (mut buffers, tile) = (Buffers::new(self), Upload::of_bytes(vec![1; TILE_BYTES as usize].into()));
        let mut rate_over = |time: Duration| -> Result<f64> {
            let (started, mut bytes) = (Instant::now(), 0);
            while bytes == 0 || started.elapsed() < time {
                buffers.submit(self, &tile)?;
                bytes += TILE_BYTES;
            }
            // This waits for the last of them.
            buffers.take(self, Content::Results, 1)?;
            Ok(bytes as f64 / started.elapsed().as_secs_f64())
        };
        // The first round makes the buffers.
        rate_over(Duration::from_millis(200))?;
        rate_over(Duration::from_millis(800))
    }

    /// How many workgroups a tile is spread over. A large card runs some hundreds at once, and software one to a core.
    fn workgroups_wanted(&self) -> u64 {
        if self.is_hardware { 256 } else { 16 }
    }

    #[cfg(test)]
    pub fn destroy(&self) {
        self.device.destroy();
    }
}
