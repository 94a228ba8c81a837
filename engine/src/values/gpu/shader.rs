//! The one shader, compiled for each of its few uses when that is first needed.

use std::sync::OnceLock;

/// The bytes of the shader's `Job`, rounded up as a uniform buffer is.
pub const JOB_BYTES: u64 = 80;

/// The shader's `OUTPUT`.
#[derive(Clone, Copy, PartialEq)]
pub enum Output {
    Stats,
    Plot,
    Values,
}

#[derive(Clone, Copy)]
pub struct Variant {
    pub output: Output,
    pub is_dense: bool,
}

pub struct Shader {
    module: wgpu::ShaderModule,
    pub bindings: wgpu::BindGroupLayout,
    /// By output, and then by whether the codes are dense.
    pipelines: [[OnceLock<wgpu::ComputePipeline>; 2]; 3],
}

impl Shader {
    pub fn new(device: &wgpu::Device) -> Self {
        let entry = |binding, ty| wgpu::BindGroupLayoutEntry {
            binding,
            visibility: wgpu::ShaderStages::COMPUTE,
            // Each step has its own job, somewhere in the input.
            ty: wgpu::BindingType::Buffer { ty, has_dynamic_offset: binding == 0, min_binding_size: None },
            count: None,
        };
        let storage = |binding| entry(binding, wgpu::BufferBindingType::Storage { read_only: binding == 1 });
        let entries = [entry(0, wgpu::BufferBindingType::Uniform), storage(1), storage(2), storage(3), storage(4)];
        Self {
            module: device.create_shader_module(wgpu::include_wgsl!("reduce.wgsl")),
            bindings: device
                .create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries: &entries }),
            pipelines: Default::default(),
        }
    }

    pub fn pipeline(&self, device: &wgpu::Device, Variant { output, is_dense }: Variant) -> &wgpu::ComputePipeline {
        self.pipelines[output as usize][usize::from(is_dense)].get_or_init(|| {
            let layout = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
                bind_group_layouts: &[Some(&self.bindings)],
                ..Default::default()
            });
            device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label: None,
                layout: Some(&layout),
                module: &self.module,
                entry_point: None,
                compilation_options: wgpu::PipelineCompilationOptions {
                    constants: &[("OUTPUT", f64::from(output as u32)), ("IS_DENSE", f64::from(is_dense))],
                    // The shader's invocations do that together, which is faster.
                    zero_initialize_workgroup_memory: false,
                },
                cache: None,
            })
        })
    }
}
