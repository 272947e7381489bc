// Every run, newest first.
"use strict";

show(async given => {
  const name = given.get("tag");
  const runs = site.tags.filter(tag => name === null || tag.name === name).flatMap(tag => tag.runs).sort((one, other) => other.time - one.time);
  const columns = [
    ["Began", run => link(runLink(run), when(run.time)), "whole"],
    ["Run", run => run.id],
    ["Tag", run => run.tag],
    ["Suite", run => run.suite],
    ["Cases", run => run.cases ? el("span", {className: run.faults?.length || !run.file ? "warn" : ""}, run.cases) : run.holds],
  ];
  const record = run => ({run_id: run.id, time: `${stamp(run.time)}Z`, tag: run.tag, suite: run.suite, cases: run.cases ?? run.holds});
  return [
    "Runs", el("div", {className: "filters"}, tagChoice(name, [["all", {tag: null}]])),
    el("p", {}, link(href("compare.html"), "Put two runs side by side")), table("runs", columns, runs, record),
  ];
});
