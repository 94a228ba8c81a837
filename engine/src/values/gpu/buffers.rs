//! The buffers through which one thread feeds the GPU. They serve tile after tile, and weight after weight.

use std::collections::VecDeque;
use std::sync::mpsc;

use wgpu::util::StagingBelt;
use wgpu::{BufferSize, BufferUsages};

use super::shader::JOB_BYTES;
use super::upload::Upload;
use super::{Gpu, failed};
use crate::error::Result;

/// While the GPU works on one tile, another is on its way up, and the thread reads a third.
const IN_FLIGHT: usize = 3;

/// The results of about 300 large tiles, which are then read back together.
pub const RESULT_WORDS: u32 = 1 << 20;

const STORAGE: BufferUsages = BufferUsages::STORAGE.union(BufferUsages::COPY_SRC).union(BufferUsages::COPY_DST);

/// A buffer that is replaced when it is too small.
pub struct Growing {
    pub buffer: wgpu::Buffer,
}

impl Growing {
    fn new(gpu: &Gpu, usage: BufferUsages, size: u64) -> Self {
        let descriptor = wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false };
        Self { buffer: gpu.device.create_buffer(&descriptor) }
    }

    /// What it held is lost if it grows.
    pub fn reserve(&mut self, gpu: &Gpu, bytes: u64) {
        if bytes > self.buffer.size() {
            *self = Self::new(gpu, self.buffer.usage(), bytes.next_multiple_of(1 << 20));
        }
    }
}

/// What one tile in flight has to itself.
struct Slot {
    input: Growing,
    operands: Growing,
    last_use: Option<wgpu::SubmissionIndex>,
}

pub struct Buffers {
    staging: StagingBelt,
    /// The one that was used longest ago comes first.
    slots: VecDeque<Slot>,
    pub counters: Growing,
    results: Growing,
    read_back: Growing,
}

/// Which buffer to read.
#[derive(Clone, Copy)]
pub enum Content {
    Counters,
    Results,
    /// Those of the latest tile.
    Operands,
}

impl Buffers {
    pub fn new(gpu: &Gpu) -> Self {
        let small = |usage| Growing::new(gpu, usage, 256);
        let slot = |_| Slot { input: small(STORAGE | BufferUsages::UNIFORM), operands: small(STORAGE), last_use: None };
        Self {
            staging: StagingBelt::new(gpu.device.clone(), 6 << 20),
            slots: (0..IN_FLIGHT).map(slot).collect(),
            counters: small(STORAGE),
            results: Growing::new(gpu, STORAGE, 4 * u64::from(RESULT_WORDS)),
            read_back: small(BufferUsages::MAP_READ | BufferUsages::COPY_DST),
        }
    }

    /// Sends a tile up and starts its steps. It waits only for the tile that last had the same slot.
    pub fn submit(&mut self, gpu: &Gpu, upload: &Upload) -> Result<()> {
        self.slots.rotate_left(1);
        let slot = &mut self.slots[IN_FLIGHT - 1];
        slot.last_use.take().map_or_else(|| gpu.check(), |submission| gpu.wait_for(submission))?;
        slot.input.reserve(gpu, upload.input_bytes);
        slot.operands.reserve(gpu, 4 * u64::from(upload.operand_words));

        let mut encoder = gpu.device.create_command_encoder(&Default::default());
        let mut stage = |target: &Growing, offset: u64, size: u64| {
            BufferSize::new(size).map(|size| self.staging.write_buffer(&mut encoder, &target.buffer, offset, size))
        };
        gpu.unless_lost(|| {
            if let Some(mut staged) = stage(&slot.input, 0, upload.input_bytes) {
                for (start, piece) in &upload.input {
                    staged.slice(*start as usize..*start as usize + piece.len()).copy_from_slice(piece);
                }
            }
            for (first, values) in &upload.decoded {
                if let Some(mut staged) = stage(&slot.operands, 4 * u64::from(*first), 4 * values.len() as u64) {
                    staged.copy_from_slice(bytemuck::cast_slice(values));
                }
            }
        })?;

        let bindings = bind(gpu, [&slot.input, &slot.operands, &self.counters, &self.results]);
        let mut pass = encoder.begin_compute_pass(&Default::default());
        for step in &upload.steps {
            pass.set_pipeline(gpu.shader.pipeline(&gpu.device, step.variant));
            pass.set_bind_group(0, &bindings, &[step.job]);
            pass.dispatch_workgroups(step.workgroups, 1, 1);
        }
        drop(pass);
        self.staging.finish_and_recall_on_submit(&encoder);
        slot.last_use = Some(gpu.submit(encoder)?);
        Ok(())
    }

    /// Waits for all tiles, reads the first `words` of a buffer, and leaves zeros in their place.
    pub fn take(&mut self, gpu: &Gpu, content: Content, words: usize) -> Result<Vec<u32>> {
        let source = match content {
            Content::Counters => &self.counters.buffer,
            Content::Results => &self.results.buffer,
            Content::Operands => &self.slots[IN_FLIGHT - 1].operands.buffer,
        };
        let bytes = 4 * words as u64;
        self.read_back.reserve(gpu, bytes);
        let copy = &self.read_back.buffer;
        let mut encoder = gpu.device.create_command_encoder(&Default::default());
        encoder.copy_buffer_to_buffer(source, 0, copy, 0, bytes);
        encoder.clear_buffer(source, 0, Some(bytes));
        let (mapped, is_mapped) = mpsc::channel();
        encoder.map_buffer_on_submit(copy, wgpu::MapMode::Read, ..bytes, move |result| _ = mapped.send(result));
        gpu.wait_for(gpu.submit(encoder)?)?;
        // Another thread's wait may be the one that runs the callback.
        let mapping = is_mapped.recv_timeout(super::TIMEOUT).map_err(failed).and_then(|result| result.map_err(failed));
        mapping.map_err(|error| gpu.fail(error))?;
        let words = bytemuck::pod_collect_to_vec(&copy.get_mapped_range(..bytes).map_err(failed)?);
        copy.unmap();
        Ok(words)
    }
}

/// The job lies in the input, which is the first of the `buffers`.
fn bind(gpu: &Gpu, buffers: [&Growing; 4]) -> wgpu::BindGroup {
    let job = wgpu::BufferBinding { buffer: &buffers[0].buffer, offset: 0, size: BufferSize::new(JOB_BYTES) };
    let resources =
        [wgpu::BindingResource::Buffer(job)].into_iter().chain(buffers.map(|it| it.buffer.as_entire_binding()));
    let entries: Vec<_> =
        (0..).zip(resources).map(|(binding, resource)| wgpu::BindGroupEntry { binding, resource }).collect();
    gpu.device.create_bind_group(&wgpu::BindGroupDescriptor {
        label: None,
        layout: &gpu.shader.bindings,
        entries: &entries,
    })
}
