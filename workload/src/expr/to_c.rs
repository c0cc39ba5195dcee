//! Translates an expression to C on doubles, for exported headers. An error, such as a division by zero, becomes NaN.

use itertools::Itertools;

use super::{
    Error, Result, Value,
    functions::Function,
    operators::{ArithmeticOperator, ComparisonOperator},
    tree::Node,
};

/// The helper functions that the generated C calls. Each has Python's semantics and propagates NaN.
pub const C_HELPERS: &str = "\
static inline double bf_divide(double a, double b) { return b == 0 ? NAN : a / b; }
static inline double bf_floor_divide(double a, double b) { return floor(bf_divide(a, b)); }
static inline double bf_modulo(double a, double b) { return a - b * bf_floor_divide(a, b); }
static inline double bf_ceil_div(double a, double b) { return ceil(bf_divide(a, b)); }
static inline double bf_min(double a, double b) { return isnan(a) || a < b ? a : b; }
static inline double bf_max(double a, double b) { return isnan(a) || a > b ? a : b; }
static inline double bf_less(double a, double b) { return isnan(a + b) ? NAN : (double)(a < b); }
static inline double bf_equal(double a, double b) { return isnan(a + b) ? NAN : (double)(a == b); }
static inline double bf_if(double test, double a, double b) { return isnan(test) ? NAN : test != 0 ? a : b; }
static inline double bf_and(double a, double b) { return bf_if(a, b, a); }
static inline double bf_or(double a, double b) { return bf_if(a, a, b); }
static inline double bf_not(double a) { return bf_if(a, 0, 1); }
static inline int bf_holds(double a) { return !isnan(a) && a != 0; }
";

fn create_unsupported_error() -> Error {
    Error::new("the expression uses a problem size in a list or with a string, which a C header does not support")
}

/// Translates `node` to a C expression, in which variable `i` is `size[i]`.
pub fn translate_to_c(node: &Node) -> Result<String> {
    let translate_all = |nodes: &[Node]| nodes.iter().map(translate_to_c).collect::<Result<Vec<_>>>();
    Ok(match node {
        Node::Constant(value) => translate_constant(value)?,
        Node::Variable(slot) => format!("size[{slot}]"),
        Node::Not(operand) => format!("bf_not({})", translate_to_c(operand)?),
        Node::Arithmetic(op, pair) => {
            let left = translate_to_c(&pair[0])?;
            let right = translate_to_c(&pair[1])?;
            match op {
                ArithmeticOperator::Add => format!("({left} + {right})"),
                ArithmeticOperator::Subtract => format!("({left} - {right})"),
                ArithmeticOperator::Multiply => format!("({left} * {right})"),
                ArithmeticOperator::Divide => format!("bf_divide({left}, {right})"),
                ArithmeticOperator::FloorDivide => format!("bf_floor_divide({left}, {right})"),
                ArithmeticOperator::Modulo => format!("bf_modulo({left}, {right})"),
                ArithmeticOperator::Power => format!("pow({left}, {right})"),
            }
        }
        Node::Compare(ops, operands) => {
            let comparisons = ops
                .iter()
                .zip(operands.iter().tuple_windows())
                .map(|(op, (left, right))| translate_comparison(*op, left, right));
            nest_calls("bf_and", comparisons.try_collect()?)
        }
        Node::And(operands) => nest_calls("bf_and", translate_all(operands)?),
        Node::Or(operands) => nest_calls("bf_or", translate_all(operands)?),
        Node::If(parts) => format!("bf_if({})", translate_all(&parts[..])?.join(", ")),
        Node::Call(function @ (Function::Min | Function::Max), arguments) => nest_calls(
            &format!("bf_{function}"),
            if let [list] = &arguments[..] { translate_list_items(list)? } else { translate_all(arguments)? },
        ),
        Node::Call(function, arguments) => {
            let name = match function {
                Function::Abs => "fabs",
                Function::CeilDiv => "bf_ceil_div",
                Function::Int => "trunc",
                Function::Float => "",
                _ => return Err(create_unsupported_error()),
            };
            format!("{name}({})", translate_all(arguments)?.join(", "))
        }
        Node::Name(_) | Node::Local(_) | Node::List(_) | Node::Index(_) | Node::For(_) => {
            return Err(create_unsupported_error());
        }
    })
}

fn translate_constant(value: &Value) -> Result<String> {
    value.to_float().map(|number| format!("{number:?}")).map_err(|_| create_unsupported_error())
}

fn translate_list_items(list: &Node) -> Result<Vec<String>> {
    match list {
        Node::Constant(Value::List(items)) if items.len() <= 200 => items.iter().map(translate_constant).collect(),
        Node::List(items) => items.iter().map(translate_to_c).collect(),
        _ => Err(create_unsupported_error()),
    }
}

fn nest_calls(function: &str, operands: Vec<String>) -> String {
    operands.into_iter().reduce(|left, right| format!("{function}({left}, {right})")).unwrap_or("0.0".into())
}

fn translate_comparison(op: ComparisonOperator, left: &Node, right: &Node) -> Result<String> {
    let left_code = translate_to_c(left)?;
    Ok(match op {
        ComparisonOperator::Equal => format!("bf_equal({left_code}, {})", translate_to_c(right)?),
        ComparisonOperator::Less => format!("bf_less({left_code}, {})", translate_to_c(right)?),
        ComparisonOperator::Greater => format!("bf_less({}, {left_code})", translate_to_c(right)?),
        ComparisonOperator::In => nest_calls(
            "bf_or",
            translate_list_items(right)?.iter().map(|item| format!("bf_equal({left_code}, {item})")).collect(),
        ),
        ComparisonOperator::NotEqual => {
            format!("bf_not({})", translate_comparison(ComparisonOperator::Equal, left, right)?)
        }
        ComparisonOperator::GreaterOrEqual => {
            format!("bf_not({})", translate_comparison(ComparisonOperator::Less, left, right)?)
        }
        ComparisonOperator::LessOrEqual => {
            format!("bf_not({})", translate_comparison(ComparisonOperator::Greater, left, right)?)
        }
        ComparisonOperator::NotIn => format!("bf_not({})", translate_comparison(ComparisonOperator::In, left, right)?),
    })
}
