//! Which of a graph's tensors make up a weight, and what its source called that weight.
//!
//! Exporters keep the names of embeddings, norms and biases. A linear layer's weight loses its name and is transposed,
//! and only the node that multiplies by it tells where it came from.

use foldhash::{HashMap, HashSet};

use super::node::Node;
use crate::container::StoredTensor;
use crate::name::path::is_number;

/// Each takes a weight as its second input.
const PRODUCTS: [&str; 5] = ["MatMul", "MatMulInteger", "MatMulNBits", "DynamicQuantizeMatMul", "Gemm"];

/// Each takes a weight as its fourth input, and then its scales and zero points.
const QUANTIZED_PRODUCTS: [&str; 2] = ["QLinearMatMul", "QGemm"];

#[derive(Clone, Debug, PartialEq)]
pub struct GraphWeight {
    pub name: String,
    /// The tensor that holds its values or its codes.
    pub stored: String,
    /// Its source has it the other way round.
    pub is_transposed: bool,
    pub quantization: Option<Quantization>,
}

/// Its values are `(code - zero) * scale`.
#[derive(Clone, Debug, PartialEq)]
pub struct Quantization {
    pub scales: String,
    pub zeros: Option<String>,
    pub spread: Spread,
}

/// Which values share a scale.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Spread {
    /// All do, or else those with one index along this axis. Blocks of a `length` along the axis have one each.
    Axis { axis: i64, length: Option<u64> },
    /// `MatMulNBits`: each of its `rows` is packed in blocks of this `length`.
    PackedRows { rows: u64, columns: u64, bits: u64, length: u64 },
}

struct Index<'a> {
    tensors: HashSet<&'a str>,
    /// The nodes that take each value.
    takers: HashMap<&'a str, Vec<&'a Node>>,
}

pub fn find<'a>(nodes: &'a [Node], tensors: impl Iterator<Item = &'a StoredTensor>) -> Vec<GraphWeight> {
    let names: Vec<&str> = tensors.map(|tensor| tensor.name.as_str()).collect();
    let mut index = Index { tensors: names.iter().copied().collect(), takers: HashMap::default() };
    for node in nodes {
        node.inputs.iter().for_each(|input| index.takers.entry(input).or_default().push(node));
    }
    // Of equal tensors only one is stored, and each other's name is that of a copy of it.
    let copies = nodes.iter().filter(|node| node.operator == "Identity" && !node.output.starts_with('/'));
    let copies = copies.filter_map(|node| Some((node.output.as_str(), *index.tensors.get(node.input(0)?)?)));

    let mut taken: HashSet<String> = names.iter().map(|name| (*name).to_owned()).collect();
    let mut weights = Vec::new();
    for (value, stored) in names.iter().map(|&name| (name, name)).chain(copies) {
        let mut weight = index.weight(value, stored);
        if weight.name != stored && !taken.insert(weight.name.clone()) {
            (weight.name, weight.is_transposed) = (value.to_owned(), false);
        }
        weights.push(weight);
    }
    weights
}

impl<'a> Index<'a> {
    /// The graph calls it `value`, and the tensor `stored` holds it.
    fn weight(&self, value: &str, stored: &str) -> GraphWeight {
        let product = self.product_with(value);
        let quantization = self.quantization(value, product);
        let without_suffix = ["_quantized", "_Q4", "_Q8", "_Q2"].iter().find_map(|suffix| value.strip_suffix(suffix));
        let own_name = without_suffix.filter(|_| quantization.is_some()).unwrap_or(value);
        let module = product.filter(|_| has_lost_its_name(own_name)).and_then(|node| self.module_of(node));

        // Packed rows are transposed once more, and so is what `Gemm` takes with `transB`.
        let is_packed = product.is_some_and(|node| node.operator == "MatMulNBits");
        let was_transposed = module.is_some() && product.is_some_and(|node| node.integer("transB") != Some(1));
        GraphWeight {
            name: module.map_or(own_name.to_owned(), |module| format!("{module}.weight")),
            stored: stored.to_owned(),
            is_transposed: was_transposed != is_packed,
            quantization,
        }
    }

    fn taker(&self, value: &str, position: usize, operators: &[&str]) -> Option<&'a Node> {
        let is_it = |node: &&Node| operators.contains(&&*node.operator) && node.input(position) == Some(value);
        self.takers.get(value)?.iter().copied().find(is_it)
    }

    /// The node that multiplies by `value`, perhaps after decoding it.
    fn product_with(&self, value: &str) -> Option<&'a Node> {
        let decoded = self.taker(value, 0, &["DequantizeLinear", "Cast"]).map_or(value, |node| &node.output);
        self.taker(value, 1, &PRODUCTS).or(self.taker(decoded, 1, &PRODUCTS)).or(self.taker(
            value,
            3,
            &QUANTIZED_PRODUCTS,
        ))
    }

    /// Where nodes are only numbered, the bias that is added to the `product` may still have its name.
    fn module_of(&self, product: &Node) -> Option<String> {
        let sums = self.takers.get(&*product.output).into_iter().flatten().filter(|node| node.operator == "Add");
        let mut added = sums.flat_map(|sum| &sum.inputs).chain(&product.inputs);
        let by_bias = added.find_map(|name| name.strip_suffix(".bias")).map(str::to_owned);
        by_bias.or_else(|| product.module())
    }

    fn quantization(&self, value: &str, product: Option<&Node>) -> Option<Quantization> {
        let stored = |name: Option<&str>| Some((*self.tensors.get(name?)?).to_owned());
        let count = |node: &Node, name| u64::try_from(node.integer(name)?).ok().filter(|&count| count > 0);
        if let Some(node) = product.filter(|node| node.operator == "MatMulNBits") {
            let (rows, columns, length) = (count(node, "N")?, count(node, "K")?, count(node, "block_size")?);
            let spread = Spread::PackedRows { rows, columns, bits: count(node, "bits").unwrap_or(4), length };
            // A fifth input would give each column a group of its own choice.
            let scales = stored(node.input(2)).filter(|_| node.input(4).is_none())?;
            return Some(Quantization { scales, zeros: stored(node.input(3)), spread });
        }
        if let Some(node) = self.taker(value, 0, &["DequantizeLinear"]) {
            let spread = Spread::Axis { axis: node.integer("axis").unwrap_or(1), length: count(node, "block_size") };
            return Some(Quantization { scales: stored(node.input(1))?, zeros: stored(node.input(2)), spread });
        }
        // The dynamic quantizer of ONNX Runtime applies the scales to the product, so only names tie them to the codes.
        let stem = value.strip_suffix("_quantized")?;
        let has_outputs_last = product.is_some_and(|node| node.integer("transB") != Some(1));
        let spread = Spread::Axis { axis: if has_outputs_last { -1 } else { 0 }, length: None };
        let [scales, zeros] = ["scale", "zero_point"].map(|part| stored(Some(&format!("{stem}_{part}"))));
        Some(Quantization { scales: scales?, zeros, spread })
    }
}

fn has_lost_its_name(name: &str) -> bool {
    name.starts_with("onnx::") || is_number(name.strip_prefix("val_").unwrap_or(name))
}
