#pragma once

#include <cstddef>
#include <ostream>
#include <string>
#include <string_view>
#include <vector>

namespace tombola::cli {

/// Prints texts that grow at the same time one after another, with an empty line between them. The
/// earliest unfinished one is streamed, and the later ones wait.
class OrderedTexts {
 public:
  explicit OrderedTexts(std::ostream& out) : out_(out) {}

  /// The index of a new, last text.
  std::size_t add() {
    texts_.push_back({.waiting = texts_.empty() ? "" : "\n"});
    return texts_.size() - 1;
  }

  void append(std::size_t index, std::string_view text) {
    texts_[index].waiting += text;
    print();
  }

  void finish(std::size_t index) {
    texts_[index].finished = true;
    append(index, "\n");
  }

  bool all_finished() const { return current_ == texts_.size(); }

 private:
  struct Text {
    std::string waiting;
    bool finished = false;
  };

  void print() {
    for (; current_ < texts_.size(); ++current_) {
      Text& text = texts_[current_];
      out_ << text.waiting << std::flush;
      text.waiting.clear();
      if (!text.finished) return;
    }
  }

  std::ostream& out_;
  std::vector<Text> texts_;
  std::size_t current_ = 0;
};

}  // namespace tombola::cli
