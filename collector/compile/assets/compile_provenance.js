// Follows a node from the graph before autograd, through the graph after it, into the generated code.

const PANES = [
  { title: "Pre-grad graph", names: ["inductor_pre_grad_graph", "before_pre_grad_graph", "after_pre_grad_graph"] },
  { title: "Post-grad graph", names: ["inductor_post_grad_graph", "after_post_grad_graph"] },
  { title: "Generated code", names: ["inductor_output_code", "inductor_aot_wrapper_code"] },
];
const [PRE, POST, CODE] = PANES.keys();

// A compile has a mapping for its forward graph and may have one for its backward; each follows its texts.
function provenanceSets(group) {
  return entriesNamed(group, "inductor_provenance_tracking_node_mappings")
    .filter((mapping) => isObject(mapping.json))
    .map((mapping) => ({
      mapping: mapping.json,
      texts: PANES.map(({ names }) => {
        const candidates = entriesNamed(group, ...names);
        return (candidates.findLast((entry) => entry.number < mapping.number) ?? candidates[0])?.payload ?? "";
      }),
    }));
}

function graphNodesByLine(text) {
  return text.split("\n").map((line) => {
    const name = /^\s+(\w+)(?::\s*"[^"]*")? = /.exec(line)?.[1];
    return name ? [name] : [];
  });
}

// A kernel owns its definition and its calls. Newer mappings name each call, as "kernel:handle", and a
// comment above the call repeats that.
function kernelsByLine(text, kernels) {
  const byName = new Map();
  for (const kernel of kernels) {
    const name = kernel.replace(/:\d+$/, "");
    byName.set(name, [...(byName.get(name) ?? []), kernel]);
  }
  let defined = null;
  let announced = null;
  return text.split("\n").map((line) => {
    const handle = /\[Provenance debug handles\] (\S+)/.exec(line)?.[1];
    if (handle) return (announced = [handle]);
    defined ??= byName.get(/^(\w+) = async_compile\./.exec(line)?.[1]);
    const owners = defined;
    if (line.startsWith("'''")) defined = null;
    if (owners) return owners;
    const names = Array.from(line.matchAll(/([\w.]+?)(?:\.run)?\(/g), (match) => match[1]);
    const called = names.flatMap((name) => byName.get(name) ?? []);
    const exact = called.filter((kernel) => announced?.includes(kernel));
    return exact.length ? exact : called;
  });
}

function relatedNames(mapping, pane, names) {
  const follow = (key, from) => from.flatMap((name) => asList(mapping[key]?.[name]));
  const post = pane === POST ? names : follow(pane === PRE ? "preToPost" : "cppCodeToPost", names);
  return [pane === PRE ? names : follow("postToPre", post), post, pane === CODE ? names : follow("postToCppCode", post)];
}

function provenanceView(number, index) {
  const group = groups[number];
  const sets = provenanceSets(group);
  const { mapping, texts } = sets[index];
  const kernels = Object.keys(mapping.cppCodeToPost ?? {});
  const owners = texts.map((text, pane) => (pane === CODE ? kernelsByLine(text, kernels) : graphNodesByLine(text)));
  const lines = PANES.map(() => []);

  const select = (from, names) =>
    relatedNames(mapping, from, names).forEach((related, pane) => {
      for (const line of lines[pane]) line.element.classList.toggle("lit", line.names.some((name) => related.includes(name)));
      const first = lines[pane].find((line) => line.element.classList.contains("lit"))?.element;
      if (first && pane !== from) first.parentElement.scrollTop = first.offsetTop - 60;
    });
  const paneView = ({ title }, pane) => {
    const decorate = (element, line) => {
      const names = owners[pane][line];
      if (!names.length) return;
      lines[pane].push({ element, names });
      Object.assign(element, { className: "node", onclick: () => select(pane, names) });
    };
    return h("div", {}, h("h3", {}, title), codeView(texts[pane] || "(not in the log)", { decorate, batch: Infinity }));
  };
  return [
    h("h2", {}, compileLink(group), " Provenance of ", group.function),
    h(
      "p",
      { className: "note" },
      "Click a line that has a bar beside it to light up what it came from and what it became. ",
      !kernels.length && "This log links no kernels: record it with INDUCTOR_PROVENANCE=1. ",
      sets.length > 1 && sets.map((_, i) => [link(`provenance/${number}/${i}`, `Graph ${i + 1}`), " "]),
    ),
    h("div", { className: "panes" }, PANES.map(paneView)),
  ];
}
