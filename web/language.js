// The page's words in the user's language. Each language has one table, under `resident_llm` in locales/*/main.json.
// A key is the English text, with {0}, {1} and so on for what is filled in. What the table lacks stays English.
import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";

const LANGUAGE = "Comfy.Locale";
const BLANK = /\{(\d)(\+?)\}/g; // in a translation, {0+} asks for that part to be translated too
const KEY_BLANK = /\{\d#?\}/g; // in a key, {0#} matches only a number
const LONGEST_SENTENCE = 1000; // beyond that, trying each pattern would hold up the page
let page = new Map(); // the page's own texts
let messages = new Map(); // the server's, a sentence to each key
let patterns = [];

// For the page's own texts: t`Remove ${name}?`
export function t(parts, ...values) {
  const key = parts.reduce((text, part, at) => `${text}{${at - 1}}${part}`);
  return filled(page.get(key) ?? key, values);
}

// For texts that come from the server: errors, progress and reports.
export function translated(text) {
  if (!messages.size || typeof text !== "string") return text;
  return text.split("\n").map(translatedLine).join("\n");
}

export const hasTranslations = () => messages.size > 0;

function translatedLine(line) {
  if (messages.has(line)) return messages.get(line);
  const sentences = line.split(/(?<=[.?]) (?=[^a-z])/).map(translatedSentence);
  return sentences.join(" ").replace(/(?<=[。？]) /g, "");
}

function translatedSentence(sentence) {
  if (messages.has(sentence)) return messages.get(sentence);
  if (sentence.length > LONGEST_SENTENCE) return sentence;
  const found = patterns.find(
    ({ parts, pattern }) => parts.every((part) => sentence.includes(part)) && pattern.test(sentence),
  );
  return found ? filled(found.translation, sentence.match(found.pattern).slice(1)) : sentence;
}

function filled(text, values) {
  return text.replace(BLANK, (_, at, isNested) => (isNested ? translated(values[at]) : values[at]));
}

function patternOf([key, translation]) {
  const parts = key.split(KEY_BLANK);
  const escaped = parts.map((part) => part.replace(/[$()*+.?[\\\]^{|}]/g, "\\$&"));
  const blanks = (key.match(KEY_BLANK) ?? []).map((blank) => (blank.includes("#") ? "(\\d+)" : "(.+?)"));
  const source = escaped.reduce((text, part, at) => text + blanks[at - 1] + part);
  return { parts, translation, pattern: new RegExp(`^${source}$`) };
}

async function loadTable(language) {
  const languages = language === "en" ? {} : await api.getCustomNodesI18n().catch(() => ({}));
  const table = languages[language]?.resident_llm;
  page = new Map(Object.entries(table?.page ?? {}));
  messages = new Map(Object.entries(table?.messages ?? {}));
  const wordsIn = ({ parts }) => parts.join("").length;
  patterns = [...messages].map(patternOf).filter(({ parts }) => parts.length > 1);
  patterns.sort((one, other) => wordsIn(other) - wordsIn(one)); // the most particular is tried first
}

// At a change of language, ComfyUI builds its nodes anew, and they must wait for the new table.
export let tableLoaded = loadTable(app.extensionManager.setting.get(LANGUAGE));
app.ui.settings.addEventListener(`${LANGUAGE}.change`, ({ detail }) => {
  tableLoaded = tableLoaded.then(() => loadTable(detail.value));
});
await tableLoaded;
