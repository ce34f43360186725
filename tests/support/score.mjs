// Reads [{models, messages in base64}] and writes what the shipped scorer makes of each message.
import { readFileSync } from "node:fs";
import { Model, ModelError, RecordError } from "../../scorers/javascript/stream-logit.mjs";

function orError(kind, work, describe) {
  try {
    return work();
  } catch (error) {
    if (error instanceof kind) return describe(error);
    throw error;
  }
}

function scored({ model: given, messages, parsed }) {
  const model = new Model(given);
  return messages.map((text) => {
    const bytes = Buffer.from(text, "base64"), record = parsed ? JSON.parse(bytes) : bytes;
    const all = () => [model.logit(record), model.probability(record), model.explain(record)];
    return orError(RecordError, all, (error) => error.reason);
  });
}

const jobs = JSON.parse(readFileSync(0, "utf8"));
console.log(JSON.stringify(jobs.map((job) => orError(ModelError, () => scored(job), () => null))));
