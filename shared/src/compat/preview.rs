//! The predecessor of [`PreviewTarget`].

use super::opened::Opened;
use crate::preview::PreviewTarget;
use crate::quant::{Fetcher, Recipe, Weight, Window};
use crate::source::SourceError;
use crate::tensor::TensorView;
use crate::values::{Preview, PreviewRequest, Reduction};

/// What a request turned out to ask for. Prefer [`PreviewTarget`].
pub struct Subjects<'a> {
    pub weight: &'a Weight,
    pub recipe: &'a Recipe,
    pub minus: Option<&'a Recipe>,
    pub window: Window,
    pixels: [u64; 2],
}

impl<'a> Subjects<'a> {
    /// `base` is the source of the request's `minus`.
    pub fn new(request: &PreviewRequest, opened: &'a Opened, base: Option<&'a Opened>) -> Result<Self, SourceError> {
        let weight = opened.find(&request.of.tensor)?;
        let refuse = |why: &str| SourceError::other(why).about(&weight.name);
        let minus = match base.zip(request.minus.as_ref()) {
            Some((base, minus)) => Some(base.find(&minus.tensor)?),
            None => None,
        };
        if minus.is_some_and(|minus| minus.shape != weight.shape) {
            return Err(refuse("the two tensors differ in shape, so they have no difference"));
        }
        Ok(Self {
            weight,
            recipe: weight.recipe().map_err(refuse)?,
            minus: minus.map(Weight::recipe).transpose().map_err(refuse)?,
            window: request.window(&weight.shape).map_err(|why| refuse(&why))?,
            pixels: request.most_pixels(),
        })
    }

    fn successor(&self) -> PreviewTarget {
        let view = |recipe: &Recipe| TensorView::of_matrix(recipe.clone());
        let (weight, window) = (self.weight.clone(), self.window.clone());
        PreviewTarget {
            weight,
            view: view(self.recipe),
            minus: self.minus.map(view),
            transposed: [false; 2],
            window,
            pixels: self.pixels,
        }
    }

    pub fn recipes(&self) -> Vec<&'a Recipe> {
        [self.recipe].into_iter().chain(self.minus).collect()
    }

    /// An empty reduction, for any share of the window.
    pub fn reduction(&self) -> Reduction {
        self.successor().reduction()
    }

    /// Adds one `tile` of the window, on the CPU.
    pub async fn add(
        &self,
        fetcher: &mut Fetcher<'_>,
        tile: Window,
        reduction: &mut Reduction,
    ) -> Result<(), SourceError> {
        self.successor().add(fetcher, tile, reduction).await
    }

    /// The window, in the pieces that suit the CPU.
    pub fn tiles(&self) -> impl Iterator<Item = Window> + use<> {
        self.successor().tiles()
    }

    /// Reduces the whole window on one thread.
    pub async fn reduce(&self, fetcher: &mut Fetcher<'_>) -> Result<Reduction, SourceError> {
        self.reduce_tiles(fetcher, self.tiles()).await
    }

    /// Reduces some of its [`Subjects::tiles`].
    pub async fn reduce_tiles(
        &self,
        fetcher: &mut Fetcher<'_>,
        tiles: impl Iterator<Item = Window>,
    ) -> Result<Reduction, SourceError> {
        self.successor().reduce(fetcher, tiles).await
    }

    /// The scales under the window, if it has a scale map.
    pub fn scales(&self) -> Option<Self> {
        let PreviewTarget { window, pixels, .. } = self.successor().scales()?;
        Some(Self { recipe: &self.recipe.scaling.as_ref()?.scale, window, pixels, ..*self })
    }

    /// Adds the scale map and single values to the `reduction` of the whole window.
    pub async fn finish(
        &self,
        fetcher: &mut Fetcher<'_>,
        reduction: Reduction,
        device: &str,
    ) -> Result<Preview, SourceError> {
        let scales = match self.scales() {
            Some(scales) => Some(scales.reduce(fetcher).await?),
            None => None,
        };
        self.finish_with(fetcher, reduction, scales, device).await
    }

    /// The same, for a caller that has reduced the [`Subjects::scales`] too.
    pub async fn finish_with(
        &self,
        fetcher: &mut Fetcher<'_>,
        reduction: Reduction,
        scales: Option<Reduction>,
        device: &str,
    ) -> Result<Preview, SourceError> {
        let preview = self.successor().finish(fetcher, reduction, scales, device).await?;
        Ok(Preview { shape: self.weight.shape.clone(), ..preview })
    }
}
