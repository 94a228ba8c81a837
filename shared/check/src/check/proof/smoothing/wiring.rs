//! Which weights of a layer pass factors to which, as far as their names tell.

use indexmap::IndexMap;

use crate::check::causes::Matches;
use crate::check::compare::Row;
use crate::model::TensorRef;
use crate::name::norms::norm_before;
use crate::name::{Kind, Module, Role, path};
use crate::pairing::Match;

/// A weight of both sides, and the position of its row.
#[derive(Clone, Copy)]
pub struct Member<'m, 'a> {
    pub row: usize,
    pub both: &'m Match<'a>,
}

/// A norm, and all that its factors and those of its readers reach.
pub struct Circuit<'m, 'a> {
    pub norm: Member<'m, 'a>,
    pub norm_bias: Option<Member<'m, 'a>>,
    /// All matrices that read the norm's output.
    pub readers: Vec<Member<'m, 'a>>,
    pub links: Vec<Link<'m, 'a>>,
}

/// The rows of `writer` may have given factors to the columns of `reader`, as up does to down and values to output.
pub struct Link<'m, 'a> {
    /// One of the norm's readers. If it is fused, only its last rows count.
    pub writer: Member<'m, 'a>,
    pub bias: Option<Member<'m, 'a>>,
    pub reader: Member<'m, 'a>,
}

impl<'a> Member<'_, 'a> {
    pub fn tensor(&self) -> TensorRef<'a> {
        self.both.base.tensor
    }

    fn role(&self) -> Role {
        self.tensor().role
    }

    pub fn shape(&self) -> Vec<u64> {
        self.both.base.shape()
    }
}

impl<'m, 'a> Link<'m, 'a> {
    pub fn members(&self) -> impl Iterator<Item = Member<'m, 'a>> + use<'m, 'a> {
        [self.writer, self.reader].into_iter().chain(self.bias)
    }
}

impl<'m, 'a> Circuit<'m, 'a> {
    pub fn members(&self) -> impl Iterator<Item = Member<'m, 'a>> {
        let of_links = self.links.iter().flat_map(|link| link.members().skip(1));
        [self.norm].into_iter().chain(self.norm_bias).chain(self.readers.iter().copied()).chain(of_links)
    }
}

/// Those of all layers that are understood. In any other layer, a factor might reach a weight that is not known to read it.
pub fn circuits<'m, 'a>(rows: &[Row<'a>], matches: &Matches<'m, 'a>) -> Vec<Circuit<'m, 'a>> {
    let mut layers: IndexMap<_, Vec<Option<Member>>> = IndexMap::new();
    for (position, row) in rows.iter().enumerate() {
        let both = matches.behind(row);
        let tensor = both.map_or(row.tensor, |both| both.base.tensor);
        // A row may add up several matches, if its weight is stored in parts.
        let is_whole = |both: &&Match| {
            row.found().is_some_and(|found| found.difference.elements == both.base.shape().iter().product::<u64>())
        };
        if tensor.role.layer.is_some() {
            let member = both.filter(is_whole).map(|both| Member { row: position, both });
            layers.entry((tensor.model(), tensor.role.tower, tensor.role.layer)).or_default().push(member);
        }
    }
    let whole_layers = layers.into_values().filter_map(|members| members.into_iter().collect::<Option<Vec<_>>>());
    whole_layers.flat_map(|layer| of_layer(&layer).unwrap_or_default()).collect()
}

fn of_layer<'m, 'a>(layer: &[Member<'m, 'a>]) -> Option<Vec<Circuit<'m, 'a>>> {
    let (matrices, vectors): (Vec<Member>, Vec<Member>) = layer.iter().partition(|member| member.shape().len() > 1);
    let is_known = |matrix: &Member| matrix.shape().len() == 2 && matrix.role().module.is_known_part();
    let has_plain_norms = !layer[0].tensor().config().is_some_and(|config| config.has_norms_less_one());
    if !matrices.iter().all(is_known) || !has_plain_norms {
        return None;
    }
    let norms: Vec<Member> = vectors.iter().copied().filter(|it| it.role().is_weight_of(Module::Norm)).collect();
    let norm_names: Vec<&str> = norms.iter().map(|norm| norm.tensor().name()).collect();
    let bias_of = |weight: Member| {
        let module = path::parent(weight.tensor().name());
        vectors.iter().copied().find(|it| it.role().kind == Kind::Bias && path::parent(it.tensor().name()) == module)
    };

    let mut circuits: IndexMap<usize, Circuit> = IndexMap::new();
    for &matrix in matrices.iter().filter(|it| !matches!(it.role().module, Module::Output | Module::Down)) {
        let norm = norms[norm_before(matrix.role().block, &norm_names)?];
        if norm.shape() != [matrix.shape()[1]] {
            return None;
        }
        let new = || Circuit { norm, norm_bias: bias_of(norm), readers: Vec::new(), links: Vec::new() };
        let circuit = circuits.entry(norm.row).or_insert_with(new);
        circuit.readers.push(matrix);
        if let Some(reader) = reader_of(matrix, &matrices) {
            circuit.links.push(Link { writer: matrix, bias: bias_of(matrix), reader });
        }
    }
    Some(circuits.into_values().collect())
}

/// The matrix that has a column for each of the last rows of `writer`. Heads that share their values have none.
fn reader_of<'m, 'a>(writer: Member, matrices: &[Member<'m, 'a>]) -> Option<Member<'m, 'a>> {
    let (module, parts) = match writer.role().module {
        Module::Value => (Module::Output, 1),
        Module::QueryKeyValue => (Module::Output, 3),
        // Without a gate, the activation stands between the two, and a factor does not pass through it.
        Module::Up if matrices.iter().any(|it| it.role().module == Module::Gate) => (Module::Down, 1),
        Module::GateUp => (Module::Down, 2),
        _ => return None,
    };
    let reads_it = |it: &Member| it.role().module == module && it.role().expert == writer.role().expert;
    matrices.iter().copied().find(|it| reads_it(it) && it.shape()[1] * parts == writer.shape()[0])
}
