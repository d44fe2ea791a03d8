// Splits each stage's IR text into lines and tokens, and follows a click: to the value's other uses in its own stage,
// and to whatever came from the same node of the model in every stage and in the workspace.
"use strict";

const STRING = String.raw`"(?:[^"\\]|\\.)*"`;
const TOKEN = new RegExp(String.raw`(  from (?:\w+|${STRING}) ${STRING})|${STRING}|([%@]\w+)|(?<== )(\w+(?=\())`, "g");

// A source is a node of the model, or an input. Each has the lines and buffers that stem from it.
const sources = new Map();
const sourceOf = new Map();

function addTo(map, key, element) {
    if (!map.has(key)) map.set(key, []);
    map.get(key).push(element);
}

function attribute(element, source) {
    if (!source) return;
    addTo(sources, source, element);
    sourceOf.set(element, source);
}

// Returns the line's own origin, if it states one.
function fillLine(line, text, values) {
    let origin = null;
    let position = 0;
    for (const match of text.matchAll(TOKEN)) {
        const kind = match[1] ? "origin" : match[2] ? "value" : match[3] ? "primitive" : "";
        const span = Object.assign(document.createElement("span"), { className: kind, textContent: match[0] });
        line.append(text.slice(position, match.index), span);
        position = match.index + match[0].length;
        if (match[1]) origin = match[1].slice("  from ".length);
        if (match[2]) addTo(values, match[2], span);
    }
    line.append(text.slice(position));
    return origin;
}

// Returns the places where each value is named, its definition first.
function prepare(listing) {
    const values = new Map();
    const enclosing = [];
    const lines = document.createDocumentFragment();
    for (const text of listing.textContent.split("\n")) {
        const line = lines.appendChild(document.createElement("div"));
        const bare = text.trimStart();
        line.style.setProperty("--indent", `${text.length - bare.length}ch`);
        line.classList.toggle("constant", bare.startsWith("constant "));
        const source = fillLine(line, bare, values) ?? enclosing.at(-1) ?? bare.match(/^input %\w+/)?.[0];
        attribute(line, source);
        if (bare.startsWith("}")) enclosing.pop();
        if (bare.endsWith("{")) enclosing.push(source);
    }
    listing.replaceChildren(lines);
    listing.scrollTop = [...listing.querySelectorAll(".constant")].at(-1)?.offsetTop ?? 0;
    return values;
}

function follow(source, chosen, from) {
    for (const element of document.querySelectorAll(".related, .chosen")) element.classList.remove("related", "chosen");
    for (const element of chosen) element.classList.add("chosen");
    const shown = new Set([from]);
    for (const element of sources.get(source) ?? []) {
        element.classList.add("related");
        const listing = element.closest("pre");
        if (listing && !shown.has(listing)) listing.scrollTop = element.offsetTop - listing.clientHeight / 4;
        shown.add(listing);
    }
    document.getElementById("status").textContent = source ?? "No node of the model stands behind this.";
}

const stages = new Map([...document.querySelectorAll("pre")].map((listing) => [listing, prepare(listing)]));
const lastValues = [...stages.values()].at(-1);
const sourceOfValue = (places) => sourceOf.get(places[0].parentElement);

for (const buffer of document.querySelectorAll("rect")) {
    const places = lastValues.get(buffer.dataset.value);
    if (!places) continue;
    places.push(buffer);
    attribute(buffer, sourceOfValue(places));
    buffer.addEventListener("click", () => {
        follow(sourceOfValue(places), places, null);
        places[0].scrollIntoView({ block: "center", inline: "nearest" });
    });
}

for (const [listing, values] of stages) {
    const section = listing.parentElement;
    section.querySelector("button").addEventListener("click", () => section.classList.toggle("folded"));
    listing.addEventListener("click", ({ target }) => {
        const places = target.matches(".value") ? values.get(target.textContent) : null;
        const line = target.closest("pre > div");
        follow((places && sourceOfValue(places)) ?? sourceOf.get(line), places ?? [], listing);
    });
}
