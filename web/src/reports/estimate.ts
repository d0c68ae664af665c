import { heading, list } from "../components/blocks";
import { servingAnswer, servingDetails } from "../components/serving";
import type { Child } from "../dom";
import { joined } from "../format";
import { assumptionsOf, describeLoad, describeSetup, describeTargets, type Load, type Serving } from "../serving";

export function estimateReport(result: Serving & { load: Load }): Child {
  const question = joined(describeSetup(result), describeLoad(result.load), describeTargets(result.targets));
  return [
    heading(`${result.model} on ${result.system}`, question),
    servingAnswer(result),
    servingDetails(result),
    list("Assumptions", assumptionsOf(result)),
  ];
}
