//! The processor as a device. Its loops are those of `shared`, which the browser runs too.

use async_trait::async_trait;
use shardlens_shared::quant::{Fetcher, Window};
use shardlens_shared::values::{CPU, CompareUnit, Comparison};

use super::{Device, NewReduction, Operation, Reduced};
use crate::error::{Error, Result};
use crate::values::tiles::{FetchedTile, Matrix, OnProgress, TileSize, TileStream};

pub struct Cpu;

#[async_trait(?Send)]
impl Device for Cpu {
    fn supports(&self, _: Operation) -> bool {
        true
    }

    fn tile_size(&self, operation: Operation, _: Matrix) -> TileSize {
        match operation {
            // The caller holds all of these values anyway, so smaller tiles would only add reads.
            Operation::Decode => TileSize::AtMost { elements: u64::MAX, longest_side: u64::MAX },
            _ => TileSize::Usual,
        }
    }

    async fn decode(&self, tiles: &mut TileStream<'_, '_>, window: &Window) -> Result<Vec<f32>> {
        let ((tile, _), mut values) = (tiles.tile(window.clone()).await?, Vec::new());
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
        unit: &CompareUnit,
        fetcher: &mut Fetcher<'_>,
        on_progress: OnProgress<'_>,
    ) -> Result<Comparison> {
        unit.run(fetcher, on_progress).await?.ok_or(Error::Cancelled)
    }
}
