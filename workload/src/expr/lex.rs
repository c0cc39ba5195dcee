//! Splits an expression into tokens.

use super::{Error, Result, value::Value};

#[derive(Debug, Clone)]
pub struct Token<'a> {
    /// The source text of the token. It is empty for the end-of-input token.
    pub text: &'a str,
    pub literal: Option<Value>,
}

const SYMBOLS: [&str; 18] =
    ["**", "//", "==", "!=", "<=", ">=", "<", ">", "+", "-", "*", "/", "%", "(", ")", "[", "]", ","];

/// C operators and other unsupported syntax, each with its Python replacement.
const SYNTAX_HINTS: [(&str, &str); 9] = [
    ("&&", "`and`"),
    ("||", "`or`"),
    ("<<", "`a * 2**b`"),
    (">>", "`a // 2**b`"),
    ("^", "`**` for a power"),
    ("?", "`a if condition else b`"),
    ("!", "`not`"),
    ("=", "`==`"),
    ("{", "names without braces"),
];

pub fn tokenize_expression(source: &str) -> Result<Vec<Token<'_>>> {
    let mut tokens = Vec::new();
    let mut rest = source.trim_start();
    while let Some(first_character) = rest.chars().next() {
        let token = match first_character {
            '0'..='9' | '.' => scan_number(rest)?,
            '\'' | '"' => scan_string(rest, first_character)?,
            _ if first_character.is_ascii_alphabetic() || first_character == '_' => scan_word(rest),
            _ => scan_symbol(rest, first_character)?,
        };
        rest = rest[token.text.len()..].trim_start();
        tokens.push(token);
    }
    tokens.push(Token { text: "", literal: None });
    Ok(tokens)
}

fn get_word_length(text: &str) -> usize {
    text.find(|character: char| !character.is_ascii_alphanumeric() && character != '_' && character != '.')
        .unwrap_or(text.len())
}

fn scan_word(rest: &str) -> Token<'_> {
    let text = &rest[..get_word_length(rest)];
    Token { text, literal: matches!(text, "True" | "False").then(|| Value::Bool(text == "True")) }
}

fn scan_number(rest: &str) -> Result<Token<'_>> {
    let mut length = get_word_length(rest);
    if !rest.starts_with("0x") && rest[..length].ends_with(['e', 'E']) && rest[length..].starts_with(['+', '-']) {
        length += 1 + get_word_length(&rest[length + 1..]);
    }
    let text = &rest[..length];
    let digits = text.replace('_', "");
    let value = match digits.strip_prefix("0x") {
        Some(hex) => i64::from_str_radix(hex, 16).ok().map(Value::Int),
        None if digits.bytes().all(|byte| byte.is_ascii_digit()) => digits.parse().ok().map(Value::Int),
        None => digits.parse().ok().filter(|float: &f64| float.is_finite()).map(Value::Float),
    };
    let value = value.ok_or_else(|| Error::new(format!("`{text:.40}` is not a number that fits in 64 bits")))?;
    Ok(Token { text, literal: Some(value) })
}

fn scan_string(rest: &str, quote: char) -> Result<Token<'_>> {
    let (content, _) =
        rest[1..].split_once(quote).ok_or_else(|| Error::new(format!("a string literal has no closing {quote}")))?;
    if content.contains('\\') {
        return Err(Error::new(format!(
            "the string literal `{content:.40}` contains a backslash, which is not supported"
        )));
    }
    Ok(Token { text: &rest[..content.len() + 2], literal: Some(Value::from_text(content)) })
}

fn scan_symbol(rest: &str, first_character: char) -> Result<Token<'_>> {
    let symbol = SYMBOLS.iter().find(|symbol| rest.starts_with(**symbol));
    let c_syntax = SYNTAX_HINTS
        .iter()
        .find(|(c_syntax, _)| rest.starts_with(c_syntax) && c_syntax.len() > symbol.map_or(0, |symbol| symbol.len()));
    match (c_syntax, symbol) {
        (Some((c_syntax, replacement)), _) => {
            Err(Error::new(format!("expressions use Python syntax: instead of `{c_syntax}`, write {replacement}")))
        }
        (None, Some(symbol)) => Ok(Token { text: symbol, literal: None }),
        (None, None) => Err(Error::new(format!("unexpected character {first_character:?}"))),
    }
}
