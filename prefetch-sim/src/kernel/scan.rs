//! Finds the kernels in preprocessed CUDA source, where comments and macros are already gone.

/// What `__global__` is defined as while preprocessing.
pub(super) const MARKER: &str = "prefetch_sim_global";

pub(super) struct Found<'a> {
    /// Outermost first.
    pub namespaces: Vec<&'a str>,
    pub name: &'a str,
}

/// The `extern "C" __global__` functions that `source` defines.
pub(super) fn kernels(source: &str) -> Vec<Found<'_>> {
    const C_LINKAGE: [&str; 2] = ["extern", "\"C\""];
    let mut found = Vec::new();
    // The tokens before each open brace, and then those of the current declaration.
    let mut scopes: Vec<Vec<&str>> = Vec::new();
    let mut head = Vec::new();
    for token in tokens(source) {
        match token {
            "{" => {
                scopes.push(std::mem::take(&mut head));
                let is_c =
                    scopes.iter().any(|scope| scope.windows(2).any(|pair| pair == C_LINKAGE));
                if is_c && let Some(name) = scopes.last().and_then(|head| kernel_name(head)) {
                    let paths =
                        scopes.iter().filter_map(|scope| scope.strip_prefix(&["namespace"]));
                    let namespaces =
                        paths.flatten().copied().filter(|&token| token != ":").collect();
                    found.push(Found { namespaces, name });
                }
            }
            "}" => {
                scopes.pop();
                head.clear();
            }
            ";" => head.clear(),
            _ => head.push(token),
        }
    }
    found
}

fn kernel_name<'a>(head: &[&'a str]) -> Option<&'a str> {
    let marker = head.iter().position(|&token| token == MARKER)?;
    head[marker..].windows(2).find(|pair| pair[1] == "(").map(|pair| pair[0])
}

/// Words, quoted literals, and single other characters.
pub(super) fn tokens(source: &str) -> impl Iterator<Item = &str> {
    let lines = source.lines().filter(|line| !line.starts_with('#'));
    lines.flat_map(|mut rest| {
        std::iter::from_fn(move || {
            rest = rest.trim_start();
            let (token, after) = rest.split_at(token_length(rest)?);
            rest = after;
            Some(token)
        })
    })
}

fn token_length(text: &str) -> Option<usize> {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let first = text.chars().next()?;
    let end = match first {
        '"' | '\'' => {
            let mut escaped = true;
            let closes = |c| {
                let closes = !escaped && c == first;
                escaped = !escaped && c == '\\';
                closes
            };
            text.find(closes).map(|quote| quote + 1)
        }
        // A quote inside a number separates its digits.
        '0'..='9' => text.find(|c| !is_word(c) && c != '\''),
        _ if is_word(first) => text.find(|c| !is_word(c)),
        _ => Some(first.len_utf8()),
    };
    Some(end.unwrap_or(text.len()))
}
