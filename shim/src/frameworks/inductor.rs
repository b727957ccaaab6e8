//! What `torch.compile` has fused into each kernel, from the comments in the code that Inductor generates.

use super::python::{Frame, Object};
use crate::system::{HandleMap, Lock, PerProcess};
use gputap_format::index::Fused;
use std::collections::HashMap;
use std::sync::OnceLock;

/// Above each call, and above each kernel's definition.
const HEADING: &str = "# Topologically Sorted Source Nodes: ";

/// What each line of a file runs.
type Calls = HashMap<u32, &'static [Fused]>;

static FILES: PerProcess<Lock<HashMap<&'static str, Calls>>> = PerProcess::new();
/// The same by the address of a frame.
static FRAMES: PerProcess<HandleMap<OnceLock<&'static [Fused]>>> = PerProcess::new();

/// `graph` is the frame of the `CompiledFxGraph` that runs the code.
pub fn fused(code: &'static Frame, graph: Option<&Object>) -> &'static [Fused] {
    FRAMES.get_or_default(std::ptr::from_ref(code) as u64).get_or_init(|| {
        let read = || {
            let printed = graph.and_then(|frame| frame.local(c"self")?.field(c"inductor_post_grad_graph_str"));
            let source = std::fs::read_to_string(&code.file).unwrap_or_default();
            let calls = parse(&source, printed.as_ref().and_then(Object::text).unwrap_or_default());
            calls.into_iter().map(|(line, fused)| (line, &*fused.leak())).collect()
        };
        FILES.lock().entry(&code.file).or_insert_with(read).get(&code.line).copied().unwrap_or_default()
    })
}

/// The lines of `code` that run a kernel. `graph` has the user's line for each node, from PyTorch 2.7 on.
fn parse(code: &str, graph: &str) -> Vec<(u32, Vec<Fused>)> {
    let sources = node_sources(graph);
    // A kernel that several calls share is described only for the first, so its nodes count only under the same heading.
    let (mut definitions, mut calls) = (HashMap::<&str, Vec<Fused>>::new(), Vec::new());
    let mut heading = None;
    for (number, line) in (1..).zip(code.lines()) {
        let text = line.trim_start();
        if let Some(rest) = text.strip_prefix(HEADING) {
            heading = Some(rest);
        } else if let (Some(heading), Some((node, operator))) = (heading, fragment_node(text)) {
            let fused = Fused { operator, source: sources.get(node).cloned() };
            let nodes = definitions.entry(heading).or_default();
            nodes.extend((!nodes.contains(&fused)).then_some(fused));
        } else if let Some(heading) = heading.take_if(|_| text.contains(".run(") || text.contains("extern_kernels.")) {
            let nodes = definitions.get(heading).filter(|nodes| nodes.iter().any(|node| node.source.is_some()));
            calls.push((number, nodes.cloned().unwrap_or_else(|| listed_operators(heading))));
        }
    }
    calls
}

/// `[y, z], Original ATen: [aten.relu, aten.sqrt]`.
fn listed_operators(heading: &str) -> Vec<Fused> {
    let list = heading.split_once("Original ATen: [").map_or("", |parts| parts.1.trim_end().trim_end_matches(']'));
    list.split(", ")
        .filter(|name| !name.is_empty())
        .map(|name| Fused { operator: operator(name), source: None })
        .collect()
}

/// `#   %relu : Tensor ... = call_function[target=torch.ops.aten.relu.default](args = ...`.
fn fragment_node(line: &str) -> Option<(&str, String)> {
    let (node, rest) = line.strip_prefix("#   %")?.split_once(' ')?;
    Some((node, operator(rest.split_once("call_function[target=torch.ops.")?.1.split(']').next()?)))
}

/// `aten::relu`, for `aten.relu.default`.
fn operator(dotted: &str) -> String {
    dotted.split('.').take(2).collect::<Vec<_>>().join("::")
}

/// Nodes follow comments like `# File: /home/me/model.py:9 in forward, code: y = x.relu()`.
fn node_sources(graph: &str) -> HashMap<&str, String> {
    let (mut sources, mut source) = (HashMap::new(), None);
    for line in graph.lines().map(str::trim) {
        if let Some(place) = line.strip_prefix("# File: ") {
            source =
                place.split_once(", code: ").map_or(place, |parts| parts.0).rsplit_once(" in ").map(|parts| parts.0);
        } else if line.starts_with("# No stacktrace") {
            source = None;
        } else if let (Some(source), Some(node)) = (source, line.split([':', ' ']).next()) {
            sources.insert(node, source.into());
        }
    }
    sources
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_gets_its_nodes_lines_unless_it_only_shares_their_kernel() {
        let graph = "# File: /my work/m.py:7 in forward, code: y = x.relu()\nrelu: \"f32[8]\" = torch.ops.aten.relu.default(x)\n\
                     # File: /my work/m.py:8 in forward, code: z = y.sqrt() in ys\nsqrt: \"f32[8]\" = torch.ops.aten.sqrt.default(relu)";
        let code = [
            &format!("{HEADING}[y, z], Original ATen: [aten.relu, aten.sqrt]"),
            "#   %x : Tensor = PlaceHolder[target=x]",
            "#   %relu : Tensor = call_function[target=torch.ops.aten.relu.default](args = (%x,), kwargs = {})",
            "#   %sqrt : Tensor = call_function[target=torch.ops.aten.sqrt.default](args = (%relu,), kwargs = {})",
            &format!("    {HEADING}[y, z], Original ATen: [aten.relu, aten.sqrt]"),
            "    stream0 = get_raw_stream(0)",
            "    fused_0.run(buf0, 8, stream=stream0)",
            &format!("    {HEADING}[y_1, z_1], Original ATen: [aten.relu, aten.sqrt]"),
            "    fused_0.run(buf1, 8, stream=stream0)",
            "    other.run(buf1, 8, stream=stream0)",
        ];
        let both = |sources: [Option<&str>; 2]| {
            let operators = ["aten::relu", "aten::sqrt"].into_iter().zip(sources);
            operators
                .map(|(operator, source)| Fused { operator: operator.into(), source: source.map(Into::into) })
                .collect()
        };
        let expected = [(7, both([Some("/my work/m.py:7"), Some("/my work/m.py:8")])), (9, both([None, None]))];
        assert_eq!(parse(&code.join("\n"), graph), expected);
    }
}
