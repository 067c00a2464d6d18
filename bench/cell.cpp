#include "bench/cell.hpp"

#include <cmath>
#include <iomanip>
#include <nlohmann/json.hpp>
#include <sstream>

namespace tombola::bench {
namespace {

std::string figure(std::optional<double> value) {
  if (!value) return "-";
  std::ostringstream text;
  text << std::fixed << std::setprecision(*value < 10 ? 2 : 1) << *value;
  return text.str();
}

std::string factor_text(double factor) {
  std::ostringstream text;
  text << factor << 'x';
  return text.str();
}

struct Columns {
  std::string case_name, logits, vocab, dtype, batch, ours, peer, gain, floor, remarks;
};

std::string aligned(const Columns& columns) {
  std::ostringstream line;
  line << std::left << std::setw(15) << columns.case_name << ' ' << std::setw(9) << columns.logits
       << std::right << std::setw(8) << columns.vocab << std::setw(6) << columns.dtype
       << std::setw(6) << columns.batch;
  for (const std::string* text : {&columns.ours, &columns.peer, &columns.gain, &columns.floor}) {
    line << ' ' << std::setw(9) << *text;
  }
  line << "  " << columns.remarks;
  return line.str();
}

std::string remarks(const Cell& cell) {
  std::string text;
  const auto add = [&](const std::string& part) {
    if (!part.empty()) text += (text.empty() ? "" : "; ") + part;
  };
  if (!cell.error.empty()) add("FAILED: " + cell.error);
  if (cell.unit != "us") add("in " + cell.unit);
  if (cell.target) add((cell.target->met ? "met: " : "MISSED: ") + cell.target->text);
  add(cell.peer);
  add(cell.note);
  return text;
}

nlohmann::ordered_json rounded(std::optional<double> value) {
  if (!value) return nullptr;
  return std::round(*value * 1e4) / 1e4;
}

}  // namespace

std::optional<Target> faster_than_peer(const Cell& cell, double factor) {
  if (!cell.ours_us || !cell.peer_us) return std::nullopt;
  return Target{factor_text(factor) + " the peer's speed", *cell.ours_us * factor <= *cell.peer_us};
}

Target at_most(double ours, double factor, double reference, const std::string& reference_name) {
  return {"at most " + factor_text(factor) + " " + reference_name + " (" + figure(reference) + ")",
          ours <= factor * reference};
}

std::string table_header() {
  return aligned({"case", "logits", "vocab", "dtype", "batch", "ours us", "peer us", "speed-up",
                  "floor us", "target; peer"});
}

std::string table_line(const Cell& cell) {
  const bool comparable = cell.ours_us && cell.peer_us && *cell.ours_us > 0;
  return aligned({cell.key.case_name, cell.key.logits, std::to_string(cell.key.vocab),
                  cell.key.dtype, std::to_string(cell.key.batch), figure(cell.ours_us),
                  figure(cell.peer_us),
                  comparable ? figure(*cell.peer_us / *cell.ours_us) + "x" : "-",
                  figure(cell.floor_us), remarks(cell)});
}

std::string json_line(const std::string& suite, const Cell& cell) {
  nlohmann::ordered_json line;
  line["suite"] = suite;
  line["case"] = cell.key.case_name;
  line["logits"] = cell.key.logits;
  line["vocab"] = cell.key.vocab;
  line["dtype"] = cell.key.dtype;
  line["batch"] = cell.key.batch;
  line["ours_us"] = rounded(cell.ours_us);
  line["peer"] = cell.peer;
  line["peer_us"] = rounded(cell.peer_us);
  line["floor_us"] = rounded(cell.floor_us);
  if (cell.target) {
    line["target"] = cell.target->text;
    line["met"] = cell.target->met;
  }
  if (cell.unit != "us") line["unit"] = cell.unit;
  if (!cell.note.empty()) line["note"] = cell.note;
  if (!cell.error.empty()) line["error"] = cell.error;
  return line.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace tombola::bench
