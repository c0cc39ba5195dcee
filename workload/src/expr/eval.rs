//! Evaluates a tree whose names have been resolved.

use super::{
    Error, Result,
    operators::ArithmeticOperator,
    tree::Node,
    value::{Value, check_length, try_integer_arithmetic},
};

/// The maximum number of list items that one evaluation may create or traverse.
const MAX_COST: usize = 20_000_000;

/// An expression whose only inputs are its variables. Subexpressions that do not depend on them are already evaluated.
#[derive(Debug, Clone)]
pub struct BoundExpr(Node);

impl BoundExpr {
    pub(super) fn new(mut root: Node, resolve: &impl Fn(&str) -> Result<Node>) -> Result<Self> {
        fold_constants(&mut root, resolve, &mut Evaluator::new(&[]))?;
        Ok(Self(root))
    }

    pub fn eval(&self, variables: &[Value]) -> Result<Value> {
        Evaluator::new(variables).eval(&self.0)
    }

    /// Translates the expression to C that uses [`super::C_HELPERS`]. The variables are in an array of doubles named
    /// `size`.
    pub fn to_c(&self) -> Result<String> {
        super::to_c::translate_to_c(&self.0)
    }

    /// Returns whether the expression is true. Adds the cost of the evaluation, including its lists, to `work`.
    #[inline]
    pub fn eval_predicate(&self, variables: &[Value], work: &mut u64) -> Result<bool> {
        let mut evaluator = Evaluator::new(variables);
        let result = evaluator.eval(&self.0).map(|value| value.is_true());
        *work += 1 + evaluator.cost as u64;
        result
    }
}

/// Resolves names and evaluates constant subexpressions. A subexpression that fails is left unevaluated, because a
/// condition may prevent its evaluation.
fn fold_constants(node: &mut Node, resolve: &impl Fn(&str) -> Result<Node>, evaluator: &mut Evaluator) -> Result<()> {
    if let Node::Name(name) = node {
        *node = resolve(name)?;
        return Ok(());
    }
    for child in node.children_mut() {
        fold_constants(child, resolve, evaluator)?;
    }
    if is_constant(node, 0)
        && let Ok(value) = evaluator.eval(node)
    {
        *node = Node::Constant(value);
    }
    Ok(())
}

fn is_constant(node: &Node, loop_depth: usize) -> bool {
    match node {
        Node::Variable(_) => false,
        Node::Local(depth) => *depth < loop_depth,
        Node::For(pair) => is_constant(&pair[0], loop_depth) && is_constant(&pair[1], loop_depth + 1),
        _ => node.children().iter().all(|child| is_constant(child, loop_depth)),
    }
}

struct Evaluator<'a> {
    variables: &'a [Value],
    locals: Vec<Value>,
    cost: usize,
}

impl<'a> Evaluator<'a> {
    fn new(variables: &'a [Value]) -> Self {
        Self { variables, locals: Vec::new(), cost: 0 }
    }

    #[inline(always)]
    fn eval(&mut self, node: &Node) -> Result<Value> {
        let value = match node {
            Node::Constant(value) => value.clone(),
            Node::Variable(slot) => self.variables[*slot].clone(),
            Node::Arithmetic(op, pair) => match self.eval_integer_arithmetic(*op, pair) {
                Some(integer) => return Ok(Value::Int(integer)),
                None => self.eval_arithmetic(*op, pair)?,
            },
            _ => self.eval_other_node(node)?,
        };
        if matches!(value, Value::List(_) | Value::Text(_)) {
            self.add_cost(value.compute_traversal_cost())?;
        }
        Ok(value)
    }

    fn add_cost(&mut self, cost: usize) -> Result<()> {
        self.cost += cost;
        if self.cost > MAX_COST {
            Err(Error::new(format!("the expression processes more than {MAX_COST} list items")))
        } else {
            Ok(())
        }
    }

    /// Evaluates integer arithmetic, or returns `None` for any other operands. Constraints consist mostly of integer
    /// sums and products, which are several times faster without `Value`s.
    fn eval_integer_arithmetic(&self, op: ArithmeticOperator, pair: &[Node; 2]) -> Option<i64> {
        try_integer_arithmetic(op, self.eval_integer(&pair[0])?, self.eval_integer(&pair[1])?)
    }

    #[inline(always)]
    fn eval_integer(&self, node: &Node) -> Option<i64> {
        let value = match node {
            Node::Arithmetic(op, pair) => return self.eval_integer_arithmetic(*op, pair),
            Node::Variable(slot) => &self.variables[*slot],
            Node::Constant(value) => value,
            _ => return None,
        };
        if let Value::Int(integer) = value { Some(*integer) } else { None }
    }

    fn eval_arithmetic(&mut self, op: ArithmeticOperator, pair: &[Node; 2]) -> Result<Value> {
        self.eval(&pair[0])?.apply_arithmetic(op, &self.eval(&pair[1])?)
    }

    fn eval_other_node(&mut self, node: &Node) -> Result<Value> {
        match node {
            Node::Constant(_) | Node::Variable(_) | Node::Arithmetic(..) | Node::Name(_) => {
                unreachable!("`eval` handles constants, variables and arithmetic, and binding resolves every name")
            }
            Node::Local(depth) => Ok(self.locals[self.locals.len() - 1 - depth].clone()),
            Node::Not(operand) => Ok(Value::Bool(!self.eval(operand)?.is_true())),
            Node::Compare(ops, operands) => {
                let mut left = self.eval(&operands[0])?;
                for (op, right) in ops.iter().zip(&operands[1..]) {
                    let right = self.eval(right)?;
                    if !left.apply_comparison(*op, &right)? {
                        return Ok(Value::Bool(false));
                    }
                    left = right;
                }
                Ok(Value::Bool(true))
            }
            Node::And(operands) => self.eval_short_circuit(false, operands),
            Node::Or(operands) => self.eval_short_circuit(true, operands),
            Node::If(parts) => {
                let branch = if self.eval(&parts[0])?.is_true() { 1 } else { 2 };
                self.eval(&parts[branch])
            }
            Node::List(items) => Value::from_items(self.eval_nodes(items)?),
            Node::Index(pair) => get_list_item(&self.eval(&pair[0])?, self.eval(&pair[1])?.to_int()?),
            Node::Call(function, arguments) => function.call(&self.eval_nodes(arguments)?),
            Node::For(pair) => self.eval_comprehension(&pair[0], &pair[1]),
        }
    }

    fn eval_short_circuit(&mut self, stop_value: bool, operands: &[Node]) -> Result<Value> {
        let mut value = Value::Bool(!stop_value);
        for operand in operands {
            value = self.eval(operand)?;
            if value.is_true() == stop_value {
                break;
            }
        }
        Ok(value)
    }

    fn eval_nodes(&mut self, nodes: &[Node]) -> Result<Vec<Value>> {
        nodes.iter().map(|node| self.eval(node)).collect()
    }

    fn eval_comprehension(&mut self, source: &Node, body: &Node) -> Result<Value> {
        let mut results = Vec::new();
        let mut node_count = 0;
        body.visit_nodes(&mut |_| node_count += 1);
        for item in self.eval(source)?.as_list()? {
            self.add_cost(1 + node_count / 4)?;
            self.locals.push(item.clone());
            let items = self.eval(body);
            self.locals.pop();
            results.extend_from_slice(items?.as_list()?);
            check_length(results.len())?;
        }
        Value::from_items(results)
    }
}

fn get_list_item(list: &Value, index: i64) -> Result<Value> {
    let items = list.as_list()?;
    let offset = if index < 0 { index + items.len() as i64 } else { index };
    let item = usize::try_from(offset).ok().and_then(|offset| items.get(offset));
    item.cloned()
        .ok_or_else(|| Error::new(format!("index {index} is out of range for a list of length {}", items.len())))
}
