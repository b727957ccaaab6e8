//! Joins the page's scripts into one, since a module inside a page cannot import another.

/// A file that exports something is a module: it gets a scope of its own, and its exports become global names, which
/// is where its importers and the plain scripts find them. A file must follow those that it needs while it loads.
pub fn join(files: &[&str]) -> String {
    let link = |file: &&str| {
        let exports: Vec<_> = file.lines().filter_map(exported_name).collect();
        if exports.is_empty() {
            return file.to_string();
        }
        let names = exports.join(", ");
        format!("const {{ {names} }} = (() => {{\n{}return {{ {names} }};\n}})();\n", body(file))
    };
    files.iter().map(link).collect()
}

fn exported_name(line: &str) -> Option<&str> {
    let mut words = line.strip_prefix("export ")?.split([' ', '(']);
    words.find(|word| !matches!(*word, "async" | "function" | "const" | "class"))
}

fn body(module: &str) -> String {
    let (mut body, mut in_import) = (String::new(), false);
    for line in module.lines() {
        if in_import || line.starts_with("import ") {
            in_import = !line.ends_with(';');
        } else {
            body.extend([line.strip_prefix("export ").unwrap_or(line), "\n"]);
        }
    }
    body
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_module_keeps_its_own_names_and_a_plain_script_stays_as_it_is() {
        let module =
            "import {\n  a,\n} from \"./a.js\";\nconst own = a;\nexport const b = own;\nexport async function c() {}\n";
        let expected = "const a = 1;\nconst { b, c } = (() => {\nconst own = a;\nconst b = own;\nasync function c() {}\n\
            return { b, c };\n})();\n";
        assert_eq!(super::join(&["const a = 1;\n", module]), expected);
    }
}
