//! From a kernel's text to the elements of a launch.

use super::footprint::{Footprint, Launch, Macros};
use super::kernel_text::ProgramText;
use super::layouts::tokens;
use std::ops::Range;

/// Of `v`, where `n` is 100, `w` is 8 and `N` is 50.
fn footprint(statements: &str, sizes: &[u64], offsets: &[u64]) -> Option<(Range<i64>, bool)> {
    let source = format!("kernel void k() {{ const int i = get_global_id(0), y = get_global_id(1); {statements} }}");
    let uses = ProgramText::read(&source, "-D N=50").usage("k", "v").uses;
    let parameter = |name: &str| [("n", 100), ("w", 8)].into_iter().find(|it| it.0 == name).map(|it| it.1);
    let launch = Launch { sizes, offsets, parameter: &parameter };
    let parts: Vec<_> = uses.iter().map(|it| launch.footprint(it.as_ref()?)).collect::<Option<_>>()?;
    (!parts.is_empty()).then(|| Footprint::union(parts)).map(|all| (all.elements, all.is_dense))
}

#[test]
fn plain_subscripts_give_their_elements() {
    for (statements, elements, is_dense) in [
        ("v[i] = 1;", 0..128, true),
        ("if (i < n) v[i] = 1;", 0..100, true),
        ("if (i < N && n > w) { v[i + n] += 1; }", 100..150, true),
        ("if (i >= n || (i < 3)) return; v[i] = 1;", 3..100, true),
        ("if (n - w > i) v[n - 1 - i] = 1;", 8..100, true),
        ("if (i == 0) v[n] = 1;", 100..101, true),
        ("if (i != 0) x = v[i - 1] + v[i];", 0..128, true),
        ("if (3 * i < n) v[i] = 1;", 0..34, true),
        ("if (n < w) v[i] = 1;", 0..0, true),
        ("v[2 * i + 1] = 1;", 1..256, false),
        ("x = v[i] + v[i + 200];", 0..328, false),
        ("size_t half_ = (size_t)n / 2; v[half_ + i] = 1;", 50..178, true),
        ("for (int j = 0; j < w; j++) x += v[i * w + j];", 0..1024, true),
        ("for (int j = 0; j < w; j += 2) x += v[j];", 0..7, false),
        ("for (int j = i * w; j < i * w + w; ++j) v[j] = 1;", 0..1024, true),
        ("for (uint j = N + i; j < 10 * n; j += get_global_size(0)) v[j] = 1;", 50..1000, true),
    ] {
        assert_eq!(footprint(statements, &[128], &[]), Some((elements, is_dense)), "{statements}");
    }
    assert_eq!(footprint("if (i < n) v[i] = 1;", &[64], &[64]), Some((64..100, true)));
    assert_eq!(footprint("x = v[i];", &[8, 8], &[]), Some((0..8, true)));
    assert_eq!(footprint("if (i < w) v[y * w + i] = 1;", &[16, 4], &[]), Some((0..32, true)));
    assert_eq!(footprint("v[y * n + i] = 1;", &[16, 4], &[]), Some((0..316, false)));
}

#[test]
fn anything_else_gives_none() {
    for statements in [
        "v[i % w] = 1;",
        "v[i / 2] = 1;",
        "v[u[i]] = 1;",
        "v[i].x = 1;",
        "v[i << 1] = 1;",
        "v[i * i] = 1;",
        "v[other] = 1;",
        "f(&v[i]);",
        "v += n; v[i] = 1;",
        "n /= 2; if (i < n) v[i] = 1;",
        "f(&n); if (i < n) v[i] = 1;",
        "int j = i; j++; v[j] = 1;",
        "int j; j = i; v[j] = 1;",
        "uchar j = i * w; v[j] = 1;",
        "{ int n = 3; } v[n] = 1;",
        "if (y < i) v[i] = 1;",
        "if (i < n || y < 1) v[i] = 1;",
        "if (i < n && y < 1) return; v[i] = 1;",
        "if (i < n) f(); else v[i] = 1;",
        "if (i < n) { if (f()) return; } v[i] = 1;",
        "if (i - 1 < n) v[i] = 1;",
        "if (i != 5) v[i] = 1;",
        "if (i < 1.5f) v[i] = 1;",
        "x = i < n ? v[i] : 0;",
        "x = i < n && v[i];",
        "x = i == n || v[i];",
        "for (int j = 0; j < n; j++) { v[j] = 1; if (f()) break; }",
        "for (int j = 0; j < n; j++) { v[j] = 1; j++; }",
        "for (int j = 0; j < i; j++) v[j] = 1;",
        "for (int j = i; j < n; j += 2 * get_global_size(0)) v[j] = 1;",
        "for (int j = i; j < n; j += get_global_size(0)) v[j - i] = 1;",
        "while (f()) v[i] = 1;",
        "(n) += 2; v[n] = 1;",
        "return; v[i] = 1;",
        "if (i > n) return; { return; } v[i] = 1;",
        "for (int j = 0; j < w; j++) { if (i >= n) return; } v[i] = 1;",
        "\n#ifdef A\n if (i < n)\n#endif\n { v[i] = 1; }",
        "\n#ifdef A\n#define n 5\n#endif\n v[n] = 1;",
        "v[n] = 1;\n#define n 5\n",
        "\n#define M 5 /* a\n b */ + 5\n v[M] = 1;",
        "\n#define NEXT (i += 2)\n int x = NEXT; v[i] = 1;",
        "\n#define uint uchar\n uint j = i * w; v[j] = 1;",
        "\n#ifdef A\n v[i] = 1;\n#endif\n",
    ] {
        assert_eq!(footprint(statements, &[128, 2], &[]), None, "{statements}");
    }
}

#[test]
fn a_default_holds_only_where_no_option_replaces_it() {
    let source = tokens("#ifndef N\n#define N 4\n#endif\n");
    assert_eq!(Macros::read(&source, "-DM=5").value("N"), Some(Some(4)));
    for options in ["-DN=5", "-D N=5", "-D \"N=5\"", "-D'N=5 + 1'"] {
        assert_eq!(Macros::read(&source, options).value("N"), Some(None), "{options}");
    }
}

/// Against the elements that the same kernel takes when it is run here.
#[test]
fn the_footprint_is_that_of_a_run() {
    type Test = fn(&i64, &i64) -> bool;
    let mut state = 16u64;
    let mut below = |limit: i64| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 33) as i64 % limit
    };
    let mut solved = 0;
    for _ in 0..2000 {
        let [width, height, offset, rounds, step] = [below(6) + 1, below(4) + 1, below(3), below(5), below(2) + 1];
        let [by_i, by_y, by_j, back, in_test, limit] = [below(4), below(8), below(4), below(3), below(3), below(12)];
        let comparisons: [(&str, Test); 6] =
            [("<", i64::lt), ("<=", i64::le), ("==", i64::eq), ("!=", i64::ne), (">=", i64::ge), (">", i64::gt)];
        let (sign, holds) = comparisons[below(6) as usize];
        let statements = format!(
            "if ({in_test} * i {sign} {limit}) for (int j = 0; j < {rounds}; j += {step}) \
             v[40 + {by_i} * i + y * {by_y} + {by_j} * j - {back} * i] = 1;"
        );
        let mut taken = std::collections::BTreeSet::new();
        for (i, y) in (offset..offset + width).flat_map(|i| (0..height).map(move |y| (i, y))) {
            let counters = (0..rounds).step_by(step as usize).filter(|_| holds(&(in_test * i), &limit));
            taken.extend(counters.map(|j| 40 + (by_i - back) * i + y * by_y + by_j * j));
        }
        let ends = taken.first().zip(taken.last()).map_or(0..0, |(first, last)| *first..last + 1);
        if let Some(found) = footprint(&statements, &[width as u64, height as u64], &[offset as u64]) {
            assert_eq!(found, (ends.clone(), ends.count() == taken.len()), "{statements}");
            solved += 1;
        }
    }
    assert!(solved > 1800, "{solved}");
}
