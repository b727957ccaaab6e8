//! `gputap.step()` and `gputap.watch()`.

use crate::support::{Finish, ROOT, Scratch, compile};
use crate::{assert_has, column, gputap, rows};
use serde_json::json;

const PYTHON: &str = "/usr/bin/python3";

/// Each program says nothing by itself, and tells the preloaded library this.
#[track_caller]
fn assert_told(programs: &[(&str, &str)]) {
    let (scratch, listener) = (Scratch::new(), compile("tests/terms/programs/listener.c", &["-shared", "-fPIC"]));
    std::fs::write(scratch.join("helper.py"), "import gputap").unwrap();
    for &(source, told) in programs {
        // Without the site's packages, there is no NumPy.
        let mut python = scratch.bare(PYTHON);
        python.args(["-BS", "-c", source]).env("PYTHONPATH", format!("{ROOT}/python")).env("PATH", "");
        assert_eq!(python.succeeds().stdout, "");
        assert_eq!(python.env("LD_PRELOAD", &listener).succeeds().stdout, told, "{source}");
    }
}

#[test]
fn the_import_announces_only_our_own_watch_and_step() {
    assert_told(&[
        ("import gputap\ngputap.step()\nwith gputap.watch(): gputap.step()", "0 expect step 1 step -1 "),
        ("import gputap as tap\nclass Model:\n def run(self): tap.watch()", "0 "),
        ("def main():\n import gputap as tap\n tap.watch()\nmain()", "0 "),
        ("from gputap import step, watch as w\n@w\ndef f(): step()\nf()", "0 expect 1 step -1 "),
        ("import helper\nimport gputap\n@gputap.watch()\ndef f(): pass", "0 "),
        ("import gputap\ndef f(wandb, self): wandb.watch(gputap); self.watch", ""),
        ("import gputap\ndef f():\n from wandb import watch\n watch('gputap.watch')", ""),
        ("import gputap as tap\ndef train(): tap.step()", "expect "),
        ("import gputap\ndef train(optimizer, step): optimizer.step(step)", ""),
    ]);
}

#[test]
fn a_generator_is_watched_while_it_runs_and_a_coroutine_until_it_returns() {
    let generator = "
from gputap import step, watch
@watch()
def f(first):
    step()
    try: yield (yield first) + 1
    except KeyError: step()
    return 7
g = f(1)
assert next(g) == 1
step()
assert g.send(4) == 5
try: g.throw(KeyError)
except StopIteration as end: result = end.value
assert result == 7";
    let closed = "
from gputap import step, watch
@watch
def f():
    try: yield
    finally: step()
g = f()
next(g)
g.close()";
    let coroutine = "
import asyncio
from gputap import step, watch
@watch()
async def f(x):
    await asyncio.sleep(0)
    step()
    return x + 1
assert asyncio.run(f(1)) == 2";
    let async_generator = "
import asyncio
from gputap import step, watch
@watch()
async def f():
    try: yield (yield 1) + 1
    finally: step()
async def main():
    g = f()
    assert await anext(g) == 1
    step()
    assert await g.asend(4) == 5
    await g.aclose()
    assert [value async for value in f_once()] == [3]
@watch()
async def f_once(): yield 3
asyncio.run(main())";
    assert_told(&[
        (generator, "0 expect 1 step -1 step 1 -1 1 step -1 "),
        (closed, "0 expect 1 -1 1 step -1 "),
        (coroutine, "0 expect 1 step -1 "),
        (async_generator, "0 expect 1 -1 step 1 -1 1 step -1 1 -1 1 -1 "),
    ]);
}

#[test]
fn only_the_launches_inside_a_block_are_dumped_and_checked() {
    let scratch = Scratch::new();
    let mut run = scratch.run(&["-q", "-o", "run", "--dump", "*", "--check", "nan"], PYTHON);
    run.args(["-B", &format!("{ROOT}/tests/terms/programs/watched.py")]).env("PYTHONPATH", format!("{ROOT}/python"));
    run.succeeds().says("the checks were narrowed to the launches inside gputap.watch()");
    let dumps = rows(&scratch, "show run --arg 0");
    assert_eq!([column(&dumps, "step"), column(&dumps, "max")], [json!([1, 3]), json!([2.0, 3.0])]);
    assert_has(&rows(&scratch, "nan run")[0], json!({"verdict": "clean", "examined": 2}));
    gputap(&scratch, "diff run run", 0);
}

#[test]
fn launches_outside_every_block_are_not_called_clean() {
    let scratch = Scratch::new();
    let mut run = scratch.run(&["-q", "-o", "run", "--check", "nan"], PYTHON);
    run.args(["-B", &format!("{ROOT}/tests/terms/programs/watched.py")]).env("PYTHONPATH", format!("{ROOT}/python"));
    run.succeeds();
    assert_has(&rows(&scratch, "nan run")[0], json!({"verdict": "clean", "checked": 2}));
    for command in ["nan", "findings"] {
        gputap(&scratch, &format!("{command} run --steps 1"), 0);
        for unwatched in ["--steps 0", "--steps 2", "--launches 1,3"] {
            gputap(&scratch, &format!("{command} run {unwatched}"), 2).says("inside gputap.watch()");
        }
    }
}
