//! Follows a source file's braces, to tell whether a line is directly inside a struct, class or union.

#[derive(Default)]
pub struct Classes {
    /// For each open brace, whether it starts a class's body.
    open: Vec<bool>,
    /// What has been seen since a `struct`, `class` or `union` that may be starting a definition.
    head: Option<Head>,
    parentheses: usize,
    follows_enum: bool,
}

#[derive(Default)]
struct Head {
    names: usize,
    /// An odd number shows a list of base classes.
    colons: usize,
}

impl Classes {
    pub fn is_inside(&self) -> bool {
        self.open.last() == Some(&true)
    }

    /// Takes the next word or punctuation mark that is outside comments, literals and directives.
    pub fn see(&mut self, token: &[u8]) {
        let follows_enum = std::mem::replace(&mut self.follows_enum, token == b"enum");
        match (token, &mut self.head) {
            (b"{", head) => {
                self.open.push(head.take().is_some() && self.parentheses == 0);
                self.parentheses = 0;
            }
            (b"}", _) => (_, self.head) = (self.open.pop(), None),
            (b"(", head) => {
                // `struct alignas(8) A` goes on, and `struct A* make(` is a function.
                head.take_if(|head| self.parentheses == 0 && head.names > 1 && head.colons % 2 == 0);
                self.parentheses += 1;
            }
            (b")", _) => self.parentheses = self.parentheses.saturating_sub(1),
            _ if self.parentheses > 0 => {}
            (b"struct" | b"class" | b"union", head) => *head = (!follows_enum).then(Head::default),
            (b";" | b"=", head) => *head = None,
            // The two colons of `A<T>::make(` cancel out.
            (b":", Some(head)) => head.colons += 1,
            (b"namespace" | b"enum", head) => *head = None,
            ([first, ..], Some(head)) if first.is_ascii_alphabetic() || *first == b'_' => head.names += 1,
            _ => {}
        }
    }
}
