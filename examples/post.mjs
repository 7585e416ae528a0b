// Posts a message through a gateway: post.mjs TOPIC TEXT, with TERMLINK_URL and TERMLINK_TOKEN set.
import process from "node:process";

const [topic, text] = process.argv.slice(2);
const response = await fetch(`${process.env.TERMLINK_URL}/v1/topics/${topic}/messages`, {
  method: "POST",
  headers: { Authorization: `Bearer ${process.env.TERMLINK_TOKEN}` },
  body: text,
});
if (!response.ok) throw new Error(await response.text());

/** @type {{delivered: {offset: number}}} */
const { delivered } = await response.json();
console.log(`delivered as #${delivered.offset}`);
