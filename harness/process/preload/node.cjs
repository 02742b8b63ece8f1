// Keeps a base-URL variable that retape has set from the JavaScript clients that it would break.
// Those keep their real URL, and so come through the forward proxy. Only their constructors get a
// copy of process.env without it. All other code gets the real one, which no Proxy can stand in
// for: structuredClone and postMessage refuse those.
"use strict";

let env = process.env;

function variableThatBreaks(client) {
  // It throws if it has an endpoint too, and otherwise sends Azure's requests to OpenAI. A URL
  // that is shaped for it comes from an upstream that was chosen for it.
  if (/^_?AzureOpenAI[$\d]*$/.test(client)) {
    return !/\/openai(\/deployments\/.*)?$/.test(env.OPENAI_BASE_URL) && "OPENAI_BASE_URL";
  }
  // Its earlier releases take Gemini's URL even when a variable chooses Vertex.
  if (/^_?GoogleGenAI[$\d]*$/.test(client)) {
    const mode = env.GOOGLE_GENAI_USE_ENTERPRISE ?? env.GOOGLE_GENAI_USE_VERTEXAI;
    return /^\s*true\s*$/i.test(mode) && "GOOGLE_GEMINI_BASE_URL";
  }
}

// Both clients read a variable through a helper, so their constructors are two frames up.
function constructorThatReads() {
  const { prepareStackTrace, stackTraceLimit } = Error;
  const trace = {};
  Reflect.set(Error, "stackTraceLimit", 2);
  Reflect.set(Error, "prepareStackTrace", (_, frames) => frames);
  try {
    Error.captureStackTrace(trace, get);
    const frame = trace.stack?.[1];
    return frame?.isConstructor?.() && frame.getFunctionName();
  } finally {
    Reflect.set(Error, "stackTraceLimit", stackTraceLimit);
    Reflect.set(Error, "prepareStackTrace", prepareStackTrace);
  }
}

function get() {
  const client = constructorThatReads();
  const name = client && variableThatBreaks(client);
  const isRetapes = name && env[name]?.startsWith(env.RETAPE_URL);
  return isRetapes && !env.RETAPE_CHOSEN_URLS?.includes(name) ? { ...env, [name]: undefined } : env;
}

Object.defineProperty(process, "env", { get, set: (value) => (env = value) });
