//! The processor as a device. Its loops are those of `shared`, which the browser runs too.

use async_trait::async_trait;
use shardlens_shared::quant::{Fetcher, Tile};
use shardlens_shared::values::{CPU, Compare, Difference};

use super::{Device, NewReduction, Operation, Reduced};
use crate::error::{Error, Result};
use crate::values::tiles::{FetchedTile, Matrix, OnProgress, TileSize, TileStream};

pub struct Cpu;

#[async_trait(?Send)]
impl Device for Cpu {
    fn supports(&self, _: Operation, _: Matrix) -> bool {
        true
    }

    fn tile_size(&self, operation: Operation, matrix: Matrix) -> TileSize {
        let elements = match operation {
            // The caller holds all of these values anyway, so smaller tiles would only add reads.
            Operation::Decode => u64::MAX,
            _ => matrix.usual_tile_elements(),
        };
        TileSize { elements, longest_side: u64::MAX }
    }

    fn decode(&self, tile: &Tile) -> Result<Vec<f32>> {
        let mut values = Vec::new();
        tile.decode(tile.window.rows.clone(), &mut values);
        Ok(values)
    }

    async fn reduce(&self, tiles: &mut TileStream<'_, '_>, new_reduction: NewReduction<'_>) -> Result<Reduced> {
        let mut reduction = new_reduction();
        while let Some(FetchedTile { tile, minus }) = tiles.next().await? {
            match minus {
                Some(base) => reduction.add_difference(&base, &tile),
                None => reduction.add_tile(&tile),
            }
        }
        Ok(Reduced { reduction, device: CPU.to_owned() })
    }

    async fn compare(
        &self,
        unit: &Compare,
        fetcher: &mut Fetcher<'_>,
        on_progress: OnProgress<'_>,
    ) -> Result<Difference> {
        let mut is_wanted = true;
        let advance = |bytes| {
            is_wanted = on_progress(bytes);
            is_wanted
        };
        let difference = unit.run(fetcher, advance).await;
        if is_wanted { Ok(difference?) } else { Err(Error::Cancelled) }
    }
}
