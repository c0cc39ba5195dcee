//! Parameter lists and constraints, evaluated for one problem and device. This is cheap: nothing is enumerated.

use benchfleet_shared::{
    validation::{ErrorPath, ValidationError},
    values::{Descriptor, Scalar},
};
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use serde::{Deserialize, Deserializer, Serialize};

use crate::{
    expr::{
        BoundExpr, Expr, Scope, Value, {self},
    },
    one_of::OneOf,
};

/// A descriptor, represented as an index into each parameter's list.
pub type Point = Vec<u32>;

#[derive(Debug, Clone, Serialize)]
#[serde(untagged)]
pub enum ParamList {
    Listed(Vec<Scalar>),
    Computed(Expr),
}

impl<'de> Deserialize<'de> for ParamList {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(match OneOf::deserialize(deserializer)? {
            OneOf::Single(expr) => Self::Computed(expr),
            OneOf::Compound(values) => Self::Listed(values),
        })
    }
}

impl ParamList {
    /// Returns the names of the problem values and device properties that the list depends on.
    pub fn list_names(&self) -> Vec<&str> {
        if let Self::Computed(expr) = self { expr.list_names() } else { Vec::new() }
    }

    /// Evaluates the list and removes duplicates, which are common in concatenated ranges.
    fn evaluate_values(&self, scope: Scope) -> expr::Result<Vec<Value>> {
        let values = match self {
            Self::Listed(scalars) => scalars.iter().map(Value::from).collect(),
            Self::Computed(expr) => {
                expr.eval_and_convert(scope, |value| Ok(value.as_list().map_or(vec![value.clone()], <[_]>::to_vec)))?
            }
        };
        if values.is_empty() {
            return Err(expr::Error::new("the list is empty; a parameter must have at least one value"));
        }
        let mut seen = IndexSet::new();
        values
            .into_iter()
            .filter_map(|value| value.to_source_text().map(|text| seen.insert(text).then_some(value)).transpose())
            .collect()
    }
}

pub(super) struct Constraint {
    /// The index of the constraint in the workload's `constraints`.
    pub index: usize,
    pub predicate: BoundExpr,
    pub params: Vec<usize>,
}

pub struct SpaceDefinition {
    names: Vec<String>,
    pub(super) lists: Vec<Vec<Value>>,
    pub(super) constraints: Vec<Constraint>,
}

impl SpaceDefinition {
    pub fn new(
        params: &IndexMap<String, ParamList>,
        constraints: &[Expr],
        scope: Scope,
    ) -> Result<Self, ValidationError> {
        let lists = params
            .iter()
            .map(|(name, list)| list.evaluate_values(scope).at_path(format!("params.{name}")))
            .try_collect()?;
        let names = params.keys().map(String::as_str).collect_vec();
        let mut bound_constraints = Vec::new();
        for (index, constraint) in constraints.iter().enumerate() {
            for conjunct in constraint.split_conjuncts() {
                let test = conjunct.bind_names(&names, scope).at_path(format!("constraints.{index}"))?;
                let params =
                    conjunct.list_names().into_iter().filter_map(|name| params.get_index_of(name)).unique().collect();
                bound_constraints.push(Constraint { index, predicate: test, params });
            }
        }
        Ok(Self { names: params.keys().cloned().collect(), lists, constraints: bound_constraints })
    }

    pub fn names(&self) -> &[String] {
        &self.names
    }

    pub fn get_descriptor(&self, point: &[u32]) -> Descriptor {
        let get_scalar = |(list, &value_index): (&Vec<Value>, &u32)| {
            list[value_index as usize].to_scalar().expect("parameter lists contain only scalars")
        };
        self.names.iter().zip(self.lists.iter().zip(point).map(get_scalar)).collect()
    }

    /// Returns the values of each parameter.
    pub fn lists(&self) -> &[Vec<Value>] {
        &self.lists
    }

    /// Binds `exprs` for evaluation with the result of [`Self::get_values`]. Returns an empty list unless at least one
    /// of them depends on a parameter.
    pub fn bind_expressions(&self, exprs: &[Expr], scope: Scope) -> Vec<BoundExpr> {
        let names = self.names.iter().map(String::as_str).collect_vec();
        let depends_on_param = exprs.iter().flat_map(Expr::list_names).any(|name| names.contains(&name));
        exprs.iter().filter(|_| depends_on_param).filter_map(|expr| expr.bind_names(&names, scope).ok()).collect()
    }

    pub fn get_values(&self, point: &[u32]) -> Vec<Value> {
        self.lists.iter().zip(point).map(|(list, &value_index)| list[value_index as usize].clone()).collect()
    }

    pub(crate) fn satisfies_constraints(&self, point: &[u32]) -> bool {
        let values = self.get_values(point);
        self.constraints.iter().all(|constraint| constraint.predicate.eval_predicate(&values, &mut 0) == Ok(true))
    }

    /// Returns the point of the descriptor `params`, or `None` if it is not in this space.
    pub fn find_point(&self, params: &Descriptor) -> Option<Point> {
        let has_same_names =
            params.0.len() == self.names.len() && self.names.iter().all(|name| params.0.contains_key(name));
        self.project_descriptor(params).filter(|point| has_same_names && self.satisfies_constraints(point))
    }

    /// Maps a descriptor of another space to a point of this one, ignoring the constraints. A parameter that is missing
    /// from `params` takes its first value.
    pub fn project_descriptor(&self, params: &Descriptor) -> Option<Point> {
        let find_value_index = |(name, list): (&String, &Vec<Value>)| {
            let Some(expected) = params.0.get(name) else { return Some(0) };
            list.iter()
                .position(|value| value.to_scalar().as_ref() == Ok(expected))
                .map(|value_index| value_index as u32)
        };
        self.names.iter().zip(&self.lists).map(find_value_index).collect()
    }
}
