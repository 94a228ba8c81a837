//! State dicts of DTensors, as FSDP2 and verl save them in `model_world_size_W_rank_R.pt`.
//!
//! A DTensor states its whole shape, and how it is placed along each axis of a mesh of ranks.

use arcstr::ArcStr;
use foldhash::HashMap;
use futures::FutureExt;

use super::{Layout, Save, number_between};
use crate::container::ChunkPosition;
use crate::container::pickle::Node;

pub const LAYOUT: Layout = Layout {
    save_of: |name| split_rank(name).map(|(start, _)| format!("{start}*.pt")),
    record_keys: &[],
    join: |save| async { join(save) }.boxed_local(),
};

/// A file's name up to its rank, and the number of ranks.
fn split_rank(name: &str) -> Option<(&str, u64)> {
    let (stem, rank) = name.rsplit_once("_rank_")?;
    number_between(rank, "", ".pt")?;
    let ranks = number_between(stem.rsplit_once("_world_size_")?.1, "", "")?;
    Some((&name[..name.len() - rank.len()], ranks))
}

fn join(save: &mut Save) {
    let first = save.files[0].name.clone();
    let Some((start, ranks)) = split_rank(&first) else { return };
    let positions: Vec<Option<usize>> = (0..ranks).map(|rank| save.need(format!("{start}{rank}.pt"))).collect();
    let mut tensors = save.files.iter().flat_map(|file| &file.listing.tensors);
    if !tensors.any(|tensor| tensor.placement().chunk.is_some()) {
        if ranks > 1 {
            save.keep_apart("it has no DTensor, and nothing else says how its tensors are cut");
        }
        return;
    }
    // Ranks hold copies of a chunk along a replicated axis of its mesh, and along any axis that its mesh lacks.
    let mut copies: HashMap<(ArcStr, Vec<u64>), u32> = HashMap::default();
    for position in positions.into_iter().flatten() {
        for tensor in &mut save.files[position].listing.tensors {
            // What is no DTensor is whole on every rank.
            let (offsets, whole) = (vec![0; tensor.shape.len()], Some(tensor.shape.to_vec()));
            let chunk =
                tensor.placement().chunk.clone().unwrap_or(ChunkPosition { offsets, whole, ..Default::default() });
            let seen = copies.entry((tensor.name.clone(), chunk.offsets.clone())).or_default();
            tensor.set_chunk(ChunkPosition { copy: *seen, ..chunk });
            *seen += u32::from(!tensor.shape.contains(&0));
        }
    }
}

/// Where a rank's chunk of the shape `local` lies in a tensor of the shape `whole`, by its `DTensorSpec`.
pub fn position(spec: Node, whole: Vec<u64>, local: &[u64]) -> Option<ChunkPosition> {
    let mesh = spec.attribute("mesh")?;
    let (sizes, coordinates) = (mesh_shape(mesh)?, mesh.attribute("_coordinate_on_dim")?.dimensions()?);
    let placements = spec.attribute("placements")?.items();
    if placements.len() != sizes.len() || coordinates.len() != sizes.len() {
        return None;
    }
    let mut mesh_axes: Vec<(Node, (u64, u64))> = placements.zip(sizes.into_iter().zip(coordinates)).collect();
    // FSDP marks so a cut that it makes within those of tensor parallelism.
    mesh_axes.sort_by_key(|(placement, _)| matches!(placement.function(), Some([_, "_StridedShard"])));

    let (mut offsets, mut shape) = (vec![0; whole.len()], whole.clone());
    for (placement, (ranks, coordinate)) in mesh_axes {
        if coordinate >= ranks {
            return None;
        }
        match placement.function()? {
            [_, "Replicate"] => {}
            [_, "Shard" | "_StridedShard"] => {
                let axis = usize::try_from(placement.attribute("dim")?.unsigned()?).ok()?;
                // As `torch.chunk` cuts: equal pieces, of which the last are short or empty.
                let (length, each) = (*shape.get(axis)?, shape[axis].div_ceil(ranks));
                let start = each.saturating_mul(coordinate).min(length);
                offsets[axis] += start;
                shape[axis] = each.min(length - start);
            }
            _ => return None,
        }
    }
    let fits = shape == local || shape.contains(&0) && local.contains(&0);
    fits.then_some(ChunkPosition { offsets, whole: Some(whole), ..ChunkPosition::default() })
}

/// PyTorch has kept this in three ways: as a tensor of ranks, as a layout, and as a layout for each axis.
fn mesh_shape(mesh: Node) -> Option<Vec<u64>> {
    let Some(layout) = mesh.attribute("_layout") else { return mesh.attribute("mesh")?.argument(2)?.dimensions() };
    let Some(axes) = layout.attribute("axes") else { return layout.attribute("shape")?.dimensions() };
    let ranks_along = |axis: Node| crate::dtype::element_count(&axis.attribute("shape")?.dimensions()?);
    axes.items().take(crate::limits::TENSOR_AXES).map(ranks_along).collect()
}
