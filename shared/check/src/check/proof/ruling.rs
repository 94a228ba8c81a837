//! What a comparison shows of one weight, and the words for it.

use std::fmt;

use crate::human;
use crate::report::Proof;
use crate::values::Spots;

#[derive(Clone, Debug, PartialEq)]
pub enum Ruling {
    /// With a remark on how that was shown, where it was not the usual way.
    Right(Proof, Option<&'static str>),
    /// Why it is neither shown to be right nor to be wrong.
    Unproved(String),
    Wrong(Flaw),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Flaw {
    /// It is right but for some places.
    Damage(Damage),
    /// Its codes are those of other values all over. Those are about this far away, relative to the source.
    OtherSource { distance: Option<f64> },
    /// Its values are this many steps off on average, as they are under the wrong zero points.
    Drift(f64),
    /// Each value has its nearest level, but under scales that clip it or round it to zero.
    UselessScales,
    /// The factors of smoothing do not cancel, for the reason given.
    Unbalanced(String),
    /// It is further off than its format explains. Samples may tell why.
    TooFar,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Damage {
    pub kind: DamageKind,
    pub spots: Spots,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DamageKind {
    Codes,
    ZeroScales,
    Scales,
    Blocks,
}

impl Ruling {
    pub fn damaged(kind: DamageKind, spots: &Spots) -> Self {
        Self::Wrong(Flaw::Damage(Damage { kind, spots: spots.clone() }))
    }

    pub fn proof(&self) -> Option<Proof> {
        if let Self::Right(proof, _) = self { Some(*proof) } else { None }
    }

    pub fn is_right(&self) -> bool {
        self.proof().is_some()
    }
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Spots { count, extent, .. } = &self.spots;
        let (noun, what) = match self.kind {
            DamageKind::Codes => ("value", "with the wrong code"),
            DamageKind::ZeroScales => ("value", "lost to a scale of zero"),
            DamageKind::Scales => ("group", "with the wrong scale or zero point"),
            DamageKind::Blocks => ("value", "in blocks that have nothing of the source"),
        };
        write!(f, "{} {what}, in {extent}", human::count(*count, noun))
    }
}

/// `, about 5% away`, or nothing.
pub fn how_far(distance: Option<f64>) -> String {
    let known = distance.filter(|distance| distance.is_finite() && *distance > 0.0);
    known.map(|distance| format!(", about {} away", human::percent(distance))).unwrap_or_default()
}
