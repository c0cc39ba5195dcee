//! Recursive descent over Python's grammar, with one method for each level of precedence.

use benchfleet_shared::suggest::suggest_name;
use strum::VariantNames;

use super::{
    Error, Result,
    functions::Function,
    lex::{
        Token, {self},
    },
    operators::{ArithmeticOperator, ComparisonOperator},
    tree::Node,
    value::Value,
};

const MAX_BYTES: usize = 65_536;
/// `MAX_NESTING` and `MAX_DEPTH` keep parsing and evaluation from overflowing a thread's stack.
const MAX_NESTING: usize = 40;
const MAX_DEPTH: usize = 200;

const KEYWORDS: [&str; 7] = ["and", "or", "not", "in", "if", "else", "for"];

pub fn parse_source(source: &str) -> Result<Node> {
    if source.len() > MAX_BYTES {
        return Err(Error::new(format!("the expression has {} bytes; the limit is {MAX_BYTES}", source.len())));
    }
    let mut parser = Parser { tokens: lex::tokenize_expression(source)?, position: 0, nesting: 0 };
    let root = parser.parse_expression()?;
    parser.expect_token("")?;
    check_depth(root)
}

fn check_depth(node: Node) -> Result<Node> {
    if node.compute_depth() > MAX_DEPTH {
        return Err(Error::new(format!("the expression exceeds the limit of {MAX_DEPTH} chained operations")));
    }
    Ok(node)
}

fn build_arithmetic_node(op: ArithmeticOperator, left: Node, right: Node) -> Result<Node> {
    check_depth(Node::Arithmetic(op, Box::new([left, right])))
}

struct Parser<'a> {
    tokens: Vec<Token<'a>>,
    position: usize,
    nesting: usize,
}

impl<'a> Parser<'a> {
    fn peek_token(&self) -> &'a str {
        self.tokens[self.position].text
    }

    fn consume_token(&mut self, text: &str) -> bool {
        let found = self.peek_token() == text;
        self.position += usize::from(found && !text.is_empty());
        found
    }

    fn consume_one_of<T: Copy>(&mut self, choices: &[(&str, T)]) -> Option<T> {
        choices.iter().find(|(text, _)| self.consume_token(text)).map(|&(_, value)| value)
    }

    fn expect_token(&mut self, text: &str) -> Result<()> {
        let expected = if text.is_empty() { "an operator".into() } else { format!("`{text}`") };
        if self.consume_token(text) { Ok(()) } else { Err(self.create_unexpected_token_error(&expected)) }
    }

    fn create_unexpected_token_error(&self, expected: &str) -> Error {
        Error::new(match self.peek_token() {
            "" => format!("the expression ends where {expected} is expected"),
            found => format!("expected {expected} but found `{found:.40}`"),
        })
    }

    fn parse_nested(&mut self, rule: impl FnOnce(&mut Self) -> Result<Node>) -> Result<Node> {
        self.nesting += 1;
        if self.nesting > MAX_NESTING {
            return Err(Error::new(format!("the expression exceeds the limit of {MAX_NESTING} nesting levels")));
        }
        let node = rule(self);
        self.nesting -= 1;
        node
    }

    fn parse_expression(&mut self) -> Result<Node> {
        self.parse_nested(|parser| {
            let then_branch = parser.parse_or()?;
            if !parser.consume_token("if") {
                return Ok(then_branch);
            }
            let condition = parser.parse_or()?;
            parser.expect_token("else")?;
            Ok(Node::If(Box::new([condition, then_branch, parser.parse_expression()?])))
        })
    }

    fn parse_logical_chain(
        &mut self,
        keyword: &str,
        operand: fn(&mut Self) -> Result<Node>,
        join: fn(Vec<Node>) -> Node,
    ) -> Result<Node> {
        let mut operands = vec![operand(self)?];
        while self.consume_token(keyword) {
            operands.push(operand(self)?);
        }
        Ok(if operands.len() == 1 { operands.remove(0) } else { join(operands) })
    }

    fn parse_or(&mut self) -> Result<Node> {
        self.parse_logical_chain("or", |parser| parser.parse_logical_chain("and", Self::parse_not, Node::And), Node::Or)
    }

    fn parse_not(&mut self) -> Result<Node> {
        if self.consume_token("not") {
            Ok(Node::Not(Box::new(self.parse_nested(Self::parse_not)?)))
        } else {
            self.parse_comparison()
        }
    }

    fn parse_comparison(&mut self) -> Result<Node> {
        use ComparisonOperator::*;
        let choices = [
            ("==", Equal),
            ("!=", NotEqual),
            ("<", Less),
            ("<=", LessOrEqual),
            (">", Greater),
            (">=", GreaterOrEqual),
            ("in", In),
            ("not", NotIn),
        ];
        let mut ops = Vec::new();
        let mut operands = vec![self.parse_sum()?];
        while let Some(op) = self.consume_one_of(&choices) {
            if op == NotIn {
                self.expect_token("in")?;
            }
            ops.push(op);
            operands.push(self.parse_sum()?);
        }
        Ok(if ops.is_empty() { operands.remove(0) } else { Node::Compare(ops, operands) })
    }

    fn parse_left_associative(
        &mut self,
        ops: &[(&str, ArithmeticOperator)],
        operand: fn(&mut Self) -> Result<Node>,
    ) -> Result<Node> {
        let mut left = operand(self)?;
        while let Some(op) = self.consume_one_of(ops) {
            left = build_arithmetic_node(op, left, operand(self)?)?;
        }
        Ok(left)
    }

    fn parse_sum(&mut self) -> Result<Node> {
        use ArithmeticOperator::*;
        self.parse_left_associative(&[("+", Add), ("-", Subtract)], |parser| {
            parser.parse_left_associative(
                &[("*", Multiply), ("/", Divide), ("//", FloorDivide), ("%", Modulo)],
                Self::parse_unary,
            )
        })
    }

    fn parse_unary(&mut self) -> Result<Node> {
        if let Some(sign) = self.consume_one_of(&[("-", ArithmeticOperator::Subtract), ("+", ArithmeticOperator::Add)])
        {
            return build_arithmetic_node(sign, Node::Constant(Value::Int(0)), self.parse_nested(Self::parse_unary)?);
        }
        let mut base = self.parse_atom()?;
        while self.consume_token("[") {
            base = check_depth(Node::Index(Box::new([base, self.parse_expression()?])))?;
            self.expect_token("]")?;
        }
        if self.consume_token("**") {
            build_arithmetic_node(ArithmeticOperator::Power, base, self.parse_nested(Self::parse_unary)?)
        } else {
            Ok(base)
        }
    }

    fn parse_atom(&mut self) -> Result<Node> {
        if let Some(value) = self.tokens[self.position].literal.clone() {
            self.position += 1;
            return Ok(Node::Constant(value));
        }
        if let Some(closing_bracket) = self.consume_one_of(&[("(", ")"), ("[", "]")]) {
            return Ok(match self.parse_items(closing_bracket)? {
                BracketContents::Comprehension(node) => node,
                BracketContents::Listed { mut nodes, has_comma: false }
                    if closing_bracket == ")" && nodes.len() == 1 =>
                {
                    nodes.remove(0)
                }
                BracketContents::Listed { nodes, .. } => Node::List(nodes),
            });
        }
        let name = self.parse_name("a value")?;
        if !self.consume_token("(") {
            return Ok(Node::Name(name.into()));
        }
        let create_unknown_error =
            |_| Error::new(format!("unknown function `{name}`; {}", suggest_name(name, Function::VARIANTS)));
        let function: Function = name.parse().map_err(create_unknown_error)?;
        let arguments = match self.parse_items(")")? {
            BracketContents::Comprehension(node) => vec![node],
            BracketContents::Listed { nodes, .. } => nodes,
        };
        function.check_arity(arguments.len())?;
        Ok(Node::Call(function, arguments))
    }

    fn parse_name(&mut self, expected: &str) -> Result<&'a str> {
        let name = self.peek_token();
        if !name.starts_with(|character: char| character.is_ascii_alphabetic() || character == '_')
            || KEYWORDS.contains(&name)
        {
            return Err(self.create_unexpected_token_error(expected));
        }
        self.position += 1;
        Ok(name)
    }

    fn parse_items(&mut self, closing_bracket: &str) -> Result<BracketContents> {
        let mut nodes = Vec::new();
        let mut has_comma = false;
        while self.peek_token() != closing_bracket {
            nodes.push(self.parse_expression()?);
            if !has_comma && self.peek_token() == "for" {
                let node = self.parse_clauses(Node::List(nodes))?;
                return self.expect_token(closing_bracket).map(|()| BracketContents::Comprehension(node));
            }
            if !self.consume_token(",") {
                break;
            }
            has_comma = true;
        }
        self.expect_token(closing_bracket).map(|()| BracketContents::Listed { nodes, has_comma })
    }

    /// Parses the `for` and `if` clauses of a comprehension. `item` is the one-item list that each iteration produces.
    fn parse_clauses(&mut self, item: Node) -> Result<Node> {
        if self.consume_token("for") {
            let variable = self.parse_name("a name")?;
            self.expect_token("in")?;
            let source = self.parse_nested(Self::parse_or)?;
            let mut body = self.parse_nested(|parser| parser.parse_clauses(item))?;
            body.bind_loop_variable(variable, 0);
            Ok(Node::For(Box::new([source, body])))
        } else if self.consume_token("if") {
            let condition = self.parse_nested(Self::parse_or)?;
            Ok(Node::If(Box::new([
                condition,
                self.parse_nested(|parser| parser.parse_clauses(item))?,
                Node::List(Vec::new()),
            ])))
        } else {
            Ok(item)
        }
    }
}

enum BracketContents {
    Listed { nodes: Vec<Node>, has_comma: bool },
    Comprehension(Node),
}
