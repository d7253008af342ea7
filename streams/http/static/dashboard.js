// Users' text reaches the page only as text nodes.

const POLL_MILLISECONDS = 1000;
const FEED_LENGTH = 12;
const POLL_TIMEOUT_MILLISECONDS = 3000;
const BOOKS_SHOWN = 3;
const COMMUNITIES_SHOWN = 8;
const WINDOW_POLLS = 10;
const CHART_POLLS = 60;

const byId = (id) => document.getElementById(id);
const number = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const sum = (values) => values.reduce((total, value) => total + value, 0);

function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

function shaded(node, share, title) {
  node.style.setProperty("--share", share);
  return Object.assign(node, { title });
}

async function call(path, body) {
  // Not relative to the document, whose address may hold a password.
  const url = new URL(path, location.origin + location.pathname);
  const options = body
    ? { method: "POST", body: JSON.stringify(body) }
    : { signal: AbortSignal.timeout(POLL_TIMEOUT_MILLISECONDS) };
  const response = await fetch(url, options);
  const content = await response.json();
  if (!response.ok) throw new Error(content.error);
  return content;
}

// `text`, with each of `spans` (in order, in code points) passed through `wrap`.
function decorated(text, spans, wrap) {
  const characters = [...text];
  const slice = (start, end) => characters.slice(start, end).join("");
  const nodes = spans.flatMap((span, index) => [
    slice(spans[index - 1]?.end ?? 0, span.start),
    wrap(slice(span.start, span.end), span),
  ]);
  return element("p", "text", ...nodes, slice(spans.at(-1)?.end ?? 0));
}

function age(seconds) {
  const [unit, size] = [["d", 86400], ["h", 3600], ["min", 60]].find(([, size]) => seconds >= size) ?? [];
  return unit ? `${Math.floor(seconds / size)} ${unit} old` : "just now";
}

function rankNotes({ ranking, score }) {
  if (!ranking) return [];
  const share = Math.max(ranking.votes, 0) / (Math.max(ranking.votes, 0) + ranking.prior || 1);
  const byVotes = ranking.votes < 0 ? "sunk by downvotes" : `${Math.round(100 * share)}% of its rank from votes`;
  const why = ranking.pinned ? "pinned" : ranking.votes ? byVotes : "ranked by title and age";
  const weight = ranking.votes > 0 && `${(ranking.votes + ranking.prior).toFixed(1)}× the community's usual`;
  return [age(ranking.age_seconds), `${score ?? "no"} votes`, why, weight].filter(Boolean);
}

function postView(post) {
  const words = post.attention.toSorted((a, b) => a.start - b.start);
  const heat = (text, { weight }) => shaded(element("mark", "", text), weight, `attention ${weight}`);
  const community = post.community + (post.known_community || post.learnt ? "" : " (new to the model)");
  const score = element("p", "score", post.popularity.toFixed(2));
  return element(
    "div",
    "post",
    decorated(post.title, words, heat),
    element("p", "note", [community, ...rankNotes(post)].join(" · ")),
    shaded(score, post.popularity, "expected percentile in its community"),
  );
}

function bookView(book) {
  const note = [book.genre, `reading grade ${book.readability.fkg.value.toFixed(0)}`].filter(Boolean);
  const score = element("p", "score", book.success.toFixed(2));
  return element(
    "div",
    "post",
    element("p", "text", `${book.title ?? book.id}`),
    element("p", "note", `${note.join(" · ")} · ${book.passages[0].excerpt}`),
    shaded(score, book.success, "probability of success"),
  );
}

function reviewView(review, text, ...labels) {
  const unread = review.out_of_scope && `partly unreadable: ${review.out_of_scope.replace("_", " ")}`;
  const notes = [...labels, `spoiler ${review.spoiler.toFixed(2)}`, unread].filter(Boolean);
  return element("div", "review", element("p", "note", notes.join(" · ")), text);
}

function maskedView(review) {
  const nodes = review.visible.flatMap((text) => [element("span", "mask", "SPOILER"), text]);
  return reviewView(review, element("p", "text", ...nodes.slice(1)), `${review.item_id ?? review.id}`);
}

function queueView(review) {
  const { id, revision, start, end } = review;
  const sentence = element("p", "sentence");
  const button = (label, act) => {
    const onclick = () => act().catch((error) => sentence.replaceChildren(element("span", "error", error.message)));
    return Object.assign(element("button", "quiet", label), { onclick });
  };
  const read = async () => sentence.replaceChildren((await call(`dashboard/sentence?${new URLSearchParams({ id })}`)).text);
  const decide = (action) => () => call("v1/reviews/corrections", { id, revision, action, start, end });
  const state = element("p", "note", `Its most doubtful sentence is ${review.masked ? "hidden" : "shown"}.`);
  const buttons = [button("Read", read), button("Hide", decide("hide")), button("Show", decide("show"))];
  return element("div", "", maskedView(review), sentence, element("div", "decide", state, ...buttons));
}

function learningView({ community, learning: { labels, in_use, bundled, learnt } }) {
  const agreement = `agreement with votes: ${learnt.toFixed(2)} learnt, ${bundled.toFixed(2)} bundled`;
  const notes = [`${labels} posts`, agreement, in_use ? "in use" : "not yet in use"];
  return element("div", "", element("p", "text", community), element("p", "note", notes.join(" · ")));
}

// Redrawing an unchanged row would drop the reader's selection, or a sentence that they have opened.
const drawn = new Map();
function drawList(id, items, view) {
  const before = drawn.get(id) ?? new Map();
  const rows = items.map((item) => [JSON.stringify(item), item]);
  const now = new Map(rows.map(([key, item]) => [key, before.get(key) ?? element("li", "", view(item))]));
  drawn.set(id, now);
  if (`${[...before.keys()]}` !== `${[...now.keys()]}`) byId(id).replaceChildren(...now.values());
}

const charts = new Map();
function drawFigure(id, value, label = number.format(value)) {
  const values = [...(charts.get(id) ?? []), value].slice(-CHART_POLLS);
  charts.set(id, values);
  const peak = Math.max(...values) || 1;
  const step = (CHART_POLLS - 1) / Math.max(values.length - 1, 1);
  const line = values.map((each, index) => `L${index * step},${19 - (16 * each) / peak}`).join("");
  byId(id).querySelector("output").textContent = label;
  byId(id).querySelector("path").setAttribute("d", `M-9,30${line}L99,30`);
}

const statusesOf = (workers) => Object.values(workers).flatMap(({ kinds }) => Object.entries(kinds));

const history = [];
function drawFigures({ workers, age_bounds }) {
  history.push(workers);
  if (history.length > WINDOW_POLLS) history.shift();
  drawFigure("lag", sum(statusesOf(workers).map(([, status]) => status.lag)));

  // A process has a new name after a restart, so its counters only grow.
  const spans = Object.entries(workers).flatMap(([name, now]) => {
    const then = history.find((earlier) => name in earlier)[name];
    const seconds = now.time - then.time;
    const grown = (kind) => (read) => (read(now.kinds[kind]) ?? 0) - (read(then.kinds[kind]) ?? 0);
    return seconds ? Object.keys(now.kinds).map((kind) => ({ kind, seconds, grown: grown(kind) })) : [];
  });
  for (const kind of ["posts", "reviews", "books"]) {
    const rates = spans.filter((span) => span.kind === kind).map((span) => span.grown((s) => s.delivered) / span.seconds);
    drawFigure(`${kind}-rate`, sum(rates), rates.length ? undefined : "–");
  }
  const bounds = [...age_bounds, Infinity];
  const counts = bounds.map((_, at) => sum(spans.map(({ grown }) => grown((status) => status.ages[at]))));
  const bound = bounds.find((_, at) => sum(counts.slice(0, at + 1)) >= 0.99 * sum(counts));
  if (!sum(counts)) drawFigure("latency", 0, "–");
  else if (bound === Infinity) drawFigure("latency", bounds.at(-2), `> ${bounds.at(-2)} s`);
  else drawFigure("latency", bound, bound < 1 ? `≤ ${bound * 1000} ms` : `≤ ${bound} s`);
}

function drawState(text, ok) {
  byId("state").textContent = text.replaceAll("_", " ");
  byId("state").classList.toggle("ok", ok);
}

function drawHeader({ workers }) {
  const statuses = statusesOf(workers);
  const trouble = statuses.find(([, { state }]) => !["idle", "scoring"].includes(state));
  drawState(trouble?.[1].state ?? "live", !trouble);
  const models = statuses
    .filter(([, status]) => status.model)
    .map(([kind, { model, device }]) => `${kind}: ${model.name}@${model.version} on ${device ?? "standby"}`);
  const count = Object.keys(workers).length;
  byId("models").textContent = [...(count > 1 ? [`${count} processes`] : []), ...new Set(models)].join(" · ");
}

async function refreshFeed() {
  const typed = byId("community").value;
  const query = new URLSearchParams({ ...(typed && { community: typed }), limit: FEED_LENGTH });
  const { posts } = await call(`v1/feed?${query}`);
  if (typed === byId("community").value) drawList("feed", posts, postView);
}

async function refreshCommunities() {
  const { communities } = await call("v1/communities");
  const listed = new Set([...byId("communities").options].map((option) => option.value));
  const added = communities.filter(({ community }) => !listed.has(community));
  byId("communities").append(...added.map(({ community }) => new Option("", community)));
  const learnt = communities.filter(({ learning }) => learning).sort((a, b) => b.learning.labels - a.learning.labels);
  drawList("learning", learnt.slice(0, COMMUNITIES_SHOWN), learningView);
}

async function poll(count = 0) {
  try {
    const snapshot = await call("dashboard.json");
    drawHeader(snapshot);
    drawFigures(snapshot);
    drawList("queue", snapshot.queue, queueView);
    drawList("reviews", snapshot.reviews, maskedView);
    drawList("books", snapshot.books.slice(0, BOOKS_SHOWN), bookView);
    await Promise.all([refreshFeed(), count % 3 || refreshCommunities()]);
  } catch (error) {
    const causes = { TypeError: "worker unreachable", TimeoutError: "worker not answering" };
    drawState(causes[error.name] ?? error.message, false);
    for (const { id } of byId("figures").children) drawFigure(id, 0, "–");
  }
  setTimeout(poll, POLL_MILLISECONDS, count + 1);
}

async function tryText({ kind, text, community }) {
  if (!text.trim()) throw new Error("There is no text to score.");
  if (kind === "posts") return postView(await call("v1/posts/score", { id: 0, community, title: text }));
  if (kind === "books") return bookView(await call("v1/books/score", { id: "Your text", text }));
  const review = await call("v1/reviews/score", { id: 0, text });
  const judged = (part, { masked, spoiler }) => {
    const content = masked ? element("details", "", element("summary", "mask", "SPOILER"), element("span", "flagged", part)) : part;
    return shaded(element("span", "", content), spoiler, `spoiler ${spoiler}`);
  };
  const hidden = review.sentences.some((part) => part.masked);
  const verdict = hidden ? "click a mask to lift it" : "nothing to hide";
  return reviewView(review, decorated(text, review.sentences, judged), verdict);
}

let latestTry;
byId("try").addEventListener("submit", async (event) => {
  event.preventDefault();
  byId("answer").replaceChildren(element("p", "note", "Scoring…"));
  const attempt = (latestTry = tryText(Object.fromEntries(new FormData(event.target))));
  const answer = await attempt.catch((error) => element("p", "error", error.message));
  if (attempt === latestTry) byId("answer").replaceChildren(answer);
});
byId("community").addEventListener("input", () => refreshFeed().catch(() => {}));
poll();
