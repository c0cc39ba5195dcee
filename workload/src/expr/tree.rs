//! The syntax tree.

use std::slice;

use super::{
    functions::Function,
    operators::{ArithmeticOperator, ComparisonOperator},
    value::Value,
};

#[derive(Debug, Clone)]
pub enum Node {
    Constant(Value),
    /// A name, which binding replaces with a constant or a variable.
    Name(String),
    Variable(usize),
    /// A comprehension's loop variable, counted from the innermost.
    Local(usize),
    Not(Box<Node>),
    Arithmetic(ArithmeticOperator, Box<[Node; 2]>),
    /// A chained comparison, which has one more operand than operators.
    Compare(Vec<ComparisonOperator>, Vec<Node>),
    And(Vec<Node>),
    Or(Vec<Node>),
    /// The condition, the value if it is true, and the value if it is false.
    If(Box<[Node; 3]>),
    List(Vec<Node>),
    Index(Box<[Node; 2]>),
    Call(Function, Vec<Node>),
    /// A source list and a body that evaluates to a list for each source item. The resulting lists are concatenated.
    For(Box<[Node; 2]>),
}

impl Node {
    pub fn children(&self) -> &[Node] {
        match self {
            Self::Constant(_) | Self::Name(_) | Self::Variable(_) | Self::Local(_) => &[],
            Self::Not(node) => slice::from_ref(node),
            Self::Arithmetic(_, pair) | Self::Index(pair) | Self::For(pair) => &pair[..],
            Self::If(triple) => &triple[..],
            Self::Compare(_, nodes) | Self::And(nodes) | Self::Or(nodes) | Self::List(nodes) | Self::Call(_, nodes) => {
                nodes
            }
        }
    }

    pub fn children_mut(&mut self) -> &mut [Node] {
        match self {
            Self::Constant(_) | Self::Name(_) | Self::Variable(_) | Self::Local(_) => &mut [],
            Self::Not(node) => slice::from_mut(node),
            Self::Arithmetic(_, pair) | Self::Index(pair) | Self::For(pair) => &mut pair[..],
            Self::If(triple) => &mut triple[..],
            Self::Compare(_, nodes) | Self::And(nodes) | Self::Or(nodes) | Self::List(nodes) | Self::Call(_, nodes) => {
                nodes
            }
        }
    }

    pub fn visit_nodes<'a>(&'a self, visitor: &mut impl FnMut(&'a Node)) {
        visitor(self);
        for child in self.children() {
            child.visit_nodes(visitor);
        }
    }

    pub fn compute_depth(&self) -> usize {
        1 + self.children().iter().map(Self::compute_depth).max().unwrap_or(0)
    }

    /// Replaces `name` with the loop variable of the comprehension that is `loop_depth` levels further out.
    pub fn bind_loop_variable(&mut self, name: &str, loop_depth: usize) {
        match self {
            Self::Name(node_name) if node_name == name => *self = Self::Local(loop_depth),
            Self::For(pair) => {
                pair[0].bind_loop_variable(name, loop_depth);
                pair[1].bind_loop_variable(name, loop_depth + 1);
            }
            _ => {
                for child in self.children_mut() {
                    child.bind_loop_variable(name, loop_depth);
                }
            }
        }
    }
}
