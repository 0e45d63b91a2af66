// The OpenAPI description as a page that needs no network.

import { $, fill, h } from "./dom.js";

function typeOf(schema = {}) {
  if (schema.$ref) return schema.$ref.split("/").pop();
  if (schema.anyOf) return schema.anyOf.map(typeOf).join(" | ");
  if (schema.enum) return schema.enum.map((value) => JSON.stringify(value)).join(" | ");
  if (schema.prefixItems) return `[${schema.prefixItems.map(typeOf).join(", ")}]`;
  return schema.items ? `${typeOf(schema.items)}[]` : (schema.type ?? "");
}

const bodyOf = (part) => typeOf(Object.values(part.content ?? {})[0]?.schema);
const table = (rows) => h("table", {}, rows.map((row) => h("tr", {}, row.map((cell) => h("td", {}, cell)))));
const field = (name, schema, isRequired) => [isRequired ? name : `${name}?`, typeOf(schema), schema.description];

function operation(method, path, { description, parameters = [], requestBody, responses }) {
  const inputs = parameters.map(({ name, schema, required }) => field(name, schema, required));
  if (requestBody) inputs.push(["JSON body", bodyOf(requestBody), ""]);
  return h(
    "section",
    {},
    h("h2", {}, `${method.toUpperCase()} ${path}`),
    h("p", {}, description),
    inputs.length > 0 && [h("h3", {}, "Takes"), table(inputs)],
    h("h3", {}, "Returns"),
    table(Object.entries(responses).map(([status, response]) => [status, bodyOf(response), response.description])),
  );
}

const { paths, components } = await (await fetch("openapi.json")).json();
fill(
  $("#reference"),
  Object.entries(paths).map(([path, own]) => Object.entries(own).map(([method, o]) => operation(method, path, o))),
  Object.entries(components.schemas).map(([name, { properties, required = [] }]) => [
    h("h2", {}, name),
    table(Object.entries(properties).map(([key, schema]) => field(key, schema, required.includes(key)))),
  ]),
);
