// The syntax of one 80-character FITS card (FITS Standard 4.0, section 4).
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "etendue/header.hpp"

namespace etendue::io {

inline constexpr std::size_t kCardLength = 80;
inline constexpr std::int64_t kFitsBlockBytes = 2880;

std::string_view keyword_of(std::string_view card);

struct CardValue {
  std::string text;  ///< Without quotes or comment.
  bool quoted = false;
  bool well_formed = true;
};

/// Empty if the card is commentary. A CONTINUE card has a value.
std::optional<CardValue> value_of(std::string_view card);

/// Reads a FITS integer or real number.
std::optional<double> parse_card_number(std::string_view text);

/// With \xNN for each byte that FITS cannot hold.
std::string printable(std::string_view text);

/// Undoes those escapes.
std::string unescape(std::string_view text);

/// The value without blanks about it, and the same in lower case. Empty if there is no such card.
std::string text_under(const Header& header, std::string_view keyword);
std::string word_of(const Header& header, std::string_view keyword);

/// A card's name and value, as formats with named attributes hold them.
struct Attribute {
  std::string name;
  Header::Value value;
};

/// One for each keyword, HIERARCH ones too. The lines of COMMENT, of HISTORY and of a record are
/// joined, and cards that cannot be parsed count as comments.
std::vector<Attribute> attributes_of(const Header& header);

/// The reverse. A name that cannot be a keyword gets a HIERARCH card, or failing that a comment.
void add_attribute(Header& header, const Attribute& attribute);

/// Whether `name` can be the keyword of a card with a value.
bool is_keyword(std::string_view name);

/// The name and the value on a card like "HIERARCH ESO DET GAIN = 1.5". Empty on any other.
std::optional<std::pair<std::string, CardValue>> hierarch_of(std::string_view card);

/// Whether a strict reader would accept the card.
bool is_valid_card(std::string_view card);

/// Appends the card, rewritten if it breaks the standard but its meaning is plain: a keyword or an
/// exponent in lower case, a misplaced '=', or text without its quotes.
void append_repaired(Header& header, std::string_view card);

/// Whether the keyword has a card for each of its fields, as a distortion's DP1 does.
bool is_record_keyword(std::string_view keyword);

/// Whether the keyword says how data are stored, and so cannot pass from one file to another.
bool is_structural(std::string_view keyword);

/// The card for a value, with CONTINUE cards after it if it is long text.
std::vector<std::string> format_cards(std::string_view keyword, const Header::Value& value,
                                      std::string_view comment);

/// `text` on as many COMMENT or HISTORY cards as it needs.
std::vector<std::string> format_commentary(std::string_view keyword, std::string_view text);

}  // namespace etendue::io
