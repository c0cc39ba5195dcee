//! Expressions: a subset of Python with Python's semantics, because tuning spaces are usually written in Python.

mod eval;
mod functions;
mod lex;
mod operators;
mod parse;
mod template;
#[cfg(test)]
mod tests;
mod to_c;
mod tree;
mod value;

use std::{fmt, str::FromStr};

use benchfleet_shared::{
    suggest::suggest_name,
    values::{Scalar, Values},
};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use self::tree::Node;
pub use self::{eval::BoundExpr, template::Template, to_c::C_HELPERS, value::Value};

/// An error from parsing or evaluating an expression. The message is boxed to keep the evaluator's `Result` small.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{0}")]
#[expect(clippy::box_collection)]
pub struct Error(Box<String>);

impl Error {
    #[cold]
    pub fn new(message: impl Into<String>) -> Self {
        Self(Box::new(message.into()))
    }
}

pub type Result<T> = std::result::Result<T, Error>;

/// The named values that an expression can reference.
pub type Scope<'a> = &'a [&'a Values];

#[derive(Debug, Clone)]
pub struct Expr {
    text: String,
    root: Node,
}

impl Expr {
    /// Returns the names that the expression requires from its scope.
    pub fn list_names(&self) -> Vec<&str> {
        let mut names = Vec::new();
        self.root.visit_nodes(&mut |node| {
            if let Node::Name(name) = node {
                names.push(name.as_str());
            }
        });
        names
    }

    /// Returns the operands of a top-level `and`, which a space can apply separately.
    pub fn split_conjuncts(&self) -> Vec<Self> {
        match &self.root {
            Node::And(operands) => {
                operands.iter().map(|operand| Self { text: self.text.clone(), root: operand.clone() }).collect()
            }
            _ => vec![self.clone()],
        }
    }

    /// Resolves names for repeated evaluations in which only `variables` change.
    pub fn bind_names(&self, variables: &[&str], scope: Scope) -> Result<BoundExpr> {
        BoundExpr::new(self.root.clone(), &|name| {
            if let Some(slot) = variables.iter().position(|variable| *variable == name) {
                return Ok(Node::Variable(slot));
            }
            let scalar = scope.iter().find_map(|values| values.0.get(name));
            scalar.map(|scalar| Node::Constant(scalar.into())).ok_or_else(|| {
                let constants = scope.iter().flat_map(|values| values.0.keys().map(String::as_str));
                create_unknown_name_error(name, variables.iter().copied().chain(constants))
            })
        })
    }

    pub fn eval(&self, scope: Scope) -> Result<Value> {
        self.eval_and_convert(scope, Ok)
    }

    /// Evaluates the expression and applies `convert`. An error from either step includes the expression's text.
    pub fn eval_and_convert<T>(&self, scope: Scope, convert: impl FnOnce(Value) -> Result<T>) -> Result<T> {
        let result = self.bind_names(&[], scope).and_then(|bound| bound.eval(&[])).and_then(convert);
        result.map_err(|error| Error::new(format!("`{self}`: {error}")))
    }
}

pub fn create_unknown_name_error<'a>(name: &str, known_names: impl Iterator<Item = &'a str>) -> Error {
    let hint = match name {
        "true" => "write `True`".into(),
        "false" => "write `False`".into(),
        _ => suggest_name(name, known_names),
    };
    Error::new(format!("unknown name `{name}`; {hint}"))
}

impl FromStr for Expr {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(Self { text: text.trim().into(), root: parse::parse_source(text)? })
    }
}

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}

impl Serialize for Expr {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        self.text.serialize(serializer)
    }
}

/// A number or a boolean is accepted as an expression.
impl<'de> Deserialize<'de> for Expr {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        let text = match Scalar::deserialize(deserializer)? {
            Scalar::Bool(boolean) => if boolean { "True" } else { "False" }.into(),
            other => other.to_string(),
        };
        text.parse().map_err(de::Error::custom)
    }
}
