// Evaluates DMN documents in dmn-elements. Reads [{text, decisions, rows, dates}] as JSON.
import { json } from "node:stream/consumers";
import { Context, Definition } from "dmn-elements";
import { DmnModdle } from "dmn-moddle";
import { evaluate } from "feelin";

const results = [];
for (const { text, decisions, rows, dates } of await json(process.stdin)) {
  const { rootElement, warnings } = await new DmnModdle().fromXML(text);
  if (warnings.length) throw new Error(warnings[0].message);
  const definition = new Definition(new Context(rootElement));
  const answers = [];
  for (const row of rows) {
    for (const name of dates.filter((name) => row[name] !== null)) {
      row[name] = evaluate("date and time(text)", { text: row[name] }).value;
    }
    const values = [];
    for (const decision of decisions) values.push(await definition.evaluate(decision, row));
    answers.push(values);
  }
  results.push(answers);
}
console.log(JSON.stringify(results));
