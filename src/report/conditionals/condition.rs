//! An `#if` condition, evaluated as far as it can be when most macros are unknown.

/// Parentheses deeper than this make the value unknown.
const MAX_DEPTH: usize = 64;

pub struct Condition<'a> {
    tokens: Vec<&'a str>,
    /// The tokens that are macros of interest.
    target_macros: Vec<&'a str>,
}

/// Says whether a macro is defined, if that is known. The known ones are all defined as 1.
type Macros<'a> = &'a dyn Fn(&str) -> Option<bool>;

impl<'a> Condition<'a> {
    pub fn new(mut text: &'a str) -> Self {
        let mut tokens = Vec::new();
        while let Some(first) = text.chars().next() {
            let word = text.bytes().take_while(|&byte| byte.is_ascii_alphanumeric() || byte == b'_').count();
            let is_pair = ["&&", "||", "!="].iter().any(|pair| text.starts_with(pair));
            let (token, rest) = text.split_at(if is_pair { 2 } else { word.max(first.len_utf8()) });
            if !first.is_whitespace() && token != "defined" {
                tokens.push(token);
            }
            text = rest;
        }
        let is_target = |token: &&str| token.starts_with("__gfx") || token.starts_with("__GFX");
        Self { target_macros: tokens.iter().copied().filter(is_target).collect(), tokens }
    }

    pub fn names(&self, target_macro: &str) -> bool {
        self.target_macros.contains(&target_macro)
    }

    pub fn value(&self, macros: Macros) -> Option<bool> {
        // `?:` binds more loosely than anything that is evaluated here.
        if self.tokens.contains(&"?") { None } else { value(&self.tokens, macros, 0) }
    }
}

/// Splits at each `operator` that is outside parentheses.
fn split<'a>(tokens: &'a [&'a str], operator: &'a str) -> impl Iterator<Item = &'a [&'a str]> {
    let mut depth = 0_isize;
    tokens.split(move |&token| {
        depth += isize::from(token == "(") - isize::from(token == ")");
        depth == 0 && token == operator
    })
}

/// One part with the `decisive` value settles it; otherwise every part must be known.
fn combine(parts: impl Iterator<Item = Option<bool>>, decisive: bool) -> Option<bool> {
    let mut result = Some(!decisive);
    for part in parts {
        match part {
            Some(value) if value == decisive => return part,
            Some(_) => {}
            None => result = None,
        }
    }
    result
}

fn value(tokens: &[&str], macros: Macros, depth: usize) -> Option<bool> {
    let all = |terms| combine(split(terms, "&&").map(|term| operand(term, macros, depth)), false);
    combine(split(tokens, "||").map(all), true)
}

fn operand(tokens: &[&str], macros: Macros, depth: usize) -> Option<bool> {
    let negations = tokens.iter().take_while(|token| **token == "!").count();
    let plain = match &tokens[negations..] {
        [token] => token.parse::<u64>().map_or_else(|_| macros(token), |number| Some(number != 0)),
        ["(", inner @ .., ")"] if depth < MAX_DEPTH && is_balanced(inner) => value(inner, macros, depth + 1),
        _ => None,
    };
    plain.map(|value| value ^ (negations % 2 == 1))
}

/// Tells the inside of `(a || b)` from that of `(a) == (b)`.
fn is_balanced(tokens: &[&str]) -> bool {
    let step = |depth: usize, token: &&str| {
        (depth + usize::from(*token == "(")).checked_sub(usize::from(*token == ")"))
    };
    tokens.iter().try_fold(0, step) == Some(0)
}
