//! Encodes descriptors as numeric features for the model, each between about -0.5 and 0.5.

use benchfleet_workload::{
    expr::{BoundExpr, Value},
    space::{Point, Space},
};
use itertools::Itertools;

/// The maximum number of indicator features for one parameter. The strings of a longer list share them.
const MAX_INDICATORS: usize = 24;
/// These normalise the logarithm of the thread count, for blocks from a few warps to the maximum size.
const LOG_THREADS_CENTRE: f64 = 5.0;
const LOG_THREADS_SPAN: f64 = 4.0;

/// One feature, with a number for each value of one parameter.
struct FeatureColumn {
    param_index: usize,
    values: Vec<f32>,
}

pub struct FeatureEncoder {
    columns: Vec<FeatureColumn>,
    /// The block's sizes, as expressions of the parameters. The list is empty if they are unknown or constant.
    block_sizes: Vec<BoundExpr>,
}

fn is_power_of_two(number: f64) -> bool {
    number > 0.0 && number.log2().fract() == 0.0
}

/// Returns the feature columns of one parameter. A number is encoded as its logarithm and whether it is a power of two,
/// because performance depends on ratios of sizes and on powers of two. Strings are unordered, so they are one-hot
/// encoded.
fn encode_values(list: &[Value]) -> Vec<Vec<f64>> {
    let numbers: Option<Vec<f64>> = list.iter().map(|value| value.to_float().ok()).collect();
    match numbers {
        _ if list.len() == 2 => vec![vec![0.0, 1.0]],
        Some(numbers) => {
            let are_positive = numbers.iter().all(|number| *number > 0.0);
            let scale_logarithmically =
                |number: &f64| if are_positive { number.ln() } else { number.abs().ln_1p().copysign(*number) };
            vec![
                numbers.iter().map(scale_logarithmically).collect(),
                numbers.iter().map(|number| is_power_of_two(*number).into()).collect(),
            ]
        }
        None => (0..list.len().min(MAX_INDICATORS))
            .map(|indicator_index| {
                (0..list.len()).map(|value_index| (value_index % MAX_INDICATORS == indicator_index).into()).collect()
            })
            .collect(),
    }
}

impl FeatureEncoder {
    pub fn new(space: &Space, block_sizes: Vec<BoundExpr>) -> Self {
        let build_column = |param_index, values: Vec<f64>| {
            let (low, high) = values.iter().copied().minmax().into_option().filter(|(low, high)| low < high)?;
            Some(FeatureColumn {
                param_index,
                values: values.iter().map(|x| ((x - low) / (high - low) - 0.5) as f32).collect(),
            })
        };
        let lists = space.definition.lists().iter().enumerate();
        let columns = lists.flat_map(|(param_index, list)| {
            encode_values(list).into_iter().filter_map(move |values| build_column(param_index, values))
        });
        Self { columns: columns.collect(), block_sizes }
    }

    pub fn count_features(&self) -> usize {
        self.columns.len() + usize::from(!self.block_sizes.is_empty())
    }

    fn count_threads(&self, space: &Space, point: &Point) -> f64 {
        let values = if self.block_sizes.is_empty() { Vec::new() } else { space.definition.get_values(point) };
        let evaluate_size = |size: &BoundExpr| size.eval(&values).and_then(|size| size.to_float()).unwrap_or(1.0);
        self.block_sizes.iter().map(evaluate_size).product::<f64>().clamp(1.0, 65536.0)
    }

    /// Returns whether the block's thread count is a power of two, which fills whole warps and divides a compute unit
    /// evenly.
    pub fn has_power_of_two_threads(&self, space: &Space, point: &Point) -> bool {
        is_power_of_two(self.count_threads(space, point))
    }

    /// Returns the features of `points` in row-major order.
    pub fn encode_points(&self, space: &Space, points: &[&Point]) -> Vec<f64> {
        let mut features = Vec::with_capacity(points.len() * self.count_features());
        for point in points {
            features
                .extend(self.columns.iter().map(|column| f64::from(column.values[point[column.param_index] as usize])));
            if !self.block_sizes.is_empty() {
                features.push((self.count_threads(space, point).ln() - LOG_THREADS_CENTRE) / LOG_THREADS_SPAN);
            }
        }
        features
    }
}
