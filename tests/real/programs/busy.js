// Calls native code, throws and overflows its stack.
const fs = require("fs");
const descend = (depth) => descend(depth + 1) + 1;
let faults = 0;
for (let i = 0; i < 300; i++) {
  for (const fail of [() => descend(0), () => JSON.parse("{"), () => fs.rmdirSync("absent")]) {
    try {
      fail();
    } catch {
      faults++;
    }
  }
}
console.log(faults);
